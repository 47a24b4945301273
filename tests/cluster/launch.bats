#!/usr/bin/env bats
# A job on several hosts behaves like a job on one.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest
# hosts: 36

load helpers

@test "ranks run on the hosts named, silently, and know their place" {
    quietly pinrun -hosts n2,n1,n4 -ppn 2 -n 6 sh -c \
        'echo "$PIN_RANK $(hostname) $PIN_SIZE $PIN_LOCAL_RANK/$PIN_LOCAL_SIZE $PIN_JOB"'
    same "$(hosts_of out)" "n2 n2 n1 n1 n4 n4"
    same "$(sort -n out | cut -d' ' -f4 | xargs)" "0/2 1/2 0/2 1/2 0/2 1/2"
    same "$(cut -d' ' -f3,5 out | sort -u | wc -l)" 1
    clear_on n1 n2 n4
}

@test "arguments, variables and the directory arrive as they are, through no shell" {
    local odd=$'a b\t"c" \'d\' $(touch ran) `touch ran` \\ * ;\n\xff'
    mkdir "it's \$here"
    cd "it's \$here"
    ODD=$odd quietly pinrun -hosts n2 sh -c 'printf "%s|" "$@" "$ODD" "$PWD"' sh "$odd" ''
    printf '%s|' "$odd" '' "$odd" "$PWD" | cmp - out
    same "$(find "$WORK" "$RIG/n2/home" -name ran)" ""
}

@test "ranks inherit umask and limits, but what belongs to a host stays that host's" {
    at_login n2 'export CUDA_VISIBLE_DEVICES=3'
    umask 027
    ulimit -S -n 345
    HOSTNAME=n1 CUDA_VISIBLE_DEVICES=0 quietly pinrun -hosts n2 sh -c \
        'echo "$(umask) $(ulimit -S -n) $CUDA_VISIBLE_DEVICES ${HOSTNAME:-n2}"'
    same "$(cat out)" "0027 345 3 n2"
}

@test "a large environment arrives on other hosts" {
    for index in {1..8}; do
        printf -v "LARGE$index" '%100000s' ''
        export "LARGE$index"
    done
    quietly pinrun -hosts n2 sh -c 'echo $((${#LARGE1} + ${#LARGE8}))'
    same "$(cat out)" 200000
}

@test "a host that has Pin at another path finds it on PATH" {
    without_pin n2
    cp "$BUILD"/bin/{pinrun,pind} "$RIG/n2/home/bin"
    quietly pinrun -hosts n2 "${WHERE[@]}"
    same "$(hosts_of out)" n2
}

@test "Pin may lie at a path that a shell would misread" {
    mkdir "it's \$a b"
    cp "$BUILD"/bin/{pinrun,pind} "it's \$a b"
    at_login n2 PATH=/bin
    quietly "./it's \$a b/pinrun" -hosts n2 "${WHERE[@]}"
    same "$(hosts_of out)" n2
}

@test "each way of naming a remote shell is followed, and this host needs none" {
    make_logging_shell
    quietly pinrun -launcher-exec "$WORK/rsh" -hosts n1,n2 -n 2 true
    quietly pinrun --mca plm_rsh_agent "$WORK/rsh" -H n3 true
    PIN_RSH=$WORK/rsh quietly pinrun -hosts n4 true
    same "$(xargs <logins)" "n1 n2 n1 n3 n1 n4"
}

@test "an sshd on another port is reached with each launcher's arguments for ssh, also by agents" {
    sshd_with n2 'Port 12345'
    sshd_with n3 'Port 12345'
    local line=(-hosts 'n2,n3' -n 2 "${WHERE[@]}")
    export PIN_FANOUT=1
    quietly pinrun -mca plm_rsh_args '-p 12345' "${line[@]}"
    same "$(hosts_of out)" "n2 n3"
    quietly pinrun -bootstrap-exec-args '-p 12345' "${line[@]}"
    same "$(hosts_of out)" "n2 n3"
    for variable in HYDRA_LAUNCHER_EXTRA_ARGS I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS; do
        quietly env "$variable=-p 12345" pinrun "${line[@]}"
        same "$(hosts_of out)" "n2 n3"
    done
}

@test "beyond a few dozen hosts, agents start further agents" {
    make_logging_shell
    for name in n{5..36}; do
        pretend_on "$name" "$TWO_BY_SIX"
    done
    PIN_RSH=$WORK/rsh quietly pinrun -hosts 'n[2-36]' -n 35 "${WHERE[@]}"
    same "$(hosts_of out)" "$(echo n{2..36})"
    has_lines 35 logins
    (($(grep -c '^n1 ' logins) <= 32))
    clear_on n2 n36
}

@test "other hosts' output comes in whole lines, on its own stream, with its bytes unchanged" {
    exits 0 pinrun -hosts n1,n2,n3 -n 3 sh -c 'seq -f "$PIN_RANK %090.0f" 5000; echo oops >&2'
    for rank in 0 1 2; do
        grep "^$rank " out | cmp - <(seq -f "$rank %090.0f" 5000)
    done
    has_lines 15000 out
    same "$(xargs <err)" "oops oops oops"
}

@test "input reaches rank 0 on another host, and nobody else" {
    head -c 5000000 /dev/urandom >data
    quietly pinrun -hosts n2,n3 -n 2 cat <data
    cmp data out
}

stopped_writing() {
    local before
    before=$(grep wchar "/proc/$1/io")
    sleep 0.5
    same "$(grep wchar "/proc/$1/io")" "$before"
}

@test "a slow reader costs no memory, loses nothing and is not taken for a dead link" {
    mkfifo pipe
    PIN_FANOUT=1 PIN_LINK_TIMEOUT=2 start job sh -c \
        'exec pinrun -hosts n2,n3 -n 2 sh -c "yes 123456789 | head -c 100000000" >pipe'
    exec 7<pipe
    eventually count_is 2 --exact head
    for writer in $(pgrep --exact head); do
        eventually stopped_writing "$writer"
    done
    sleep 3 # longer than the link may be silent
    for launcher in $(pgrep --exact pinrun); do
        (($(ps -o rss= "$launcher") < 10000)) || fail "$(ps -o rss,args "$launcher")"
    done
    same "$(wc -c <&7)" 200000000
    finishes 0 job
}

@test "a rank that fails on one host ends the others, and gives the exit status" {
    exits 7 pinrun -hosts n1,n2,n3 -n 3 sh -c '[ "$PIN_RANK" = 2 ] && exit 7; exec sleep 300'
    one_message err 'rank 2.*n3|n3.*rank 2'
    clear_on n1 n2 n3
}

@test "signals reach every rank once, also down a tree" {
    cat >rank <<'END'
trap 'echo USR1 >&2' USR1
trap 'echo TERM >&2; exit 0' TERM
mkfifo /tmp/never
echo ready
while :; do read -rt 0.1 <>/tmp/never; done
END
    PIN_FANOUT=1 start job pinrun -hosts n2,n3,n4 -n 3 bash rank
    running job 3
    kill -USR1 "${pid[job]}"
    eventually has_lines 3 job.err
    kill -TERM "${pid[job]}"
    finishes '@(0|143)' job
    same "$(grep -v '^pinrun' job.err | xargs)" "USR1 USR1 USR1 TERM TERM TERM"
}

@test "Ctrl-C, which signals the whole process group, does not cut the links" {
    start job pinrun -hosts n2,n3 -n 2 sh -c \
        'trap "echo saved; exit 3" INT; echo ready; while :; do sleep 0.1; done'
    running job 2
    kill -INT -- "-${pid[job]}"
    finishes '@(3|130)' job
    same "$(xargs <job.out)" "ready ready saved saved"
}

@test "a stopped job is stopped everywhere, and is not taken for a dead link" {
    PIN_LINK_TIMEOUT=2 start job "${STOPPABLE[@]}" pinrun -hosts n2,n3 -n 2 "${HOLD[@]}"
    running job 2
    eventually count_is 2 --full --exact 'sleep 300'
    mapfile -t everyone < <(cat head.pid && pgrep --full --exact 'sleep 300')
    kill -TSTP "$(<head.pid)"
    eventually in_state T "${everyone[@]}"
    sleep 4 # longer than the link may be silent
    kill -CONT "$(<head.pid)"
    eventually alive "${everyone[@]}"
    kill -TERM "$(<head.pid)" "${pid[job]}"
    clear_on n2 n3
    lacks job.err 'link|lost'
}

@test "a job outlives a SIGSTOP of the head's process group, however long" {
    PIN_FANOUT=1 PIN_LINK_TIMEOUT=1.5 start job pinrun -hosts n2,n3 -n 2 sh -c \
        'echo ready; until [ -e go ]; do sleep 0.05; done; seq 300000'
    running job 2
    kill -STOP -- "-${pid[job]}"
    touch go
    sleep 3 # longer than the link may be silent
    kill -CONT -- "-${pid[job]}"
    finishes 0 job
    has_lines 600002 job.out
    empty job.err
}

@test "what the ranks leave running outlives the agents and ssh, all down a tree" {
    PIN_FANOUT=1 quietly pinrun -hosts n2,n3,n4 -n 3 sh -c \
        'cd /; sleep 303 >/dev/null 2>&1 & setsid sleep 303 >/dev/null 2>&1 &'
    clear_on n2 n3 n4
    eventually count_is 6 --runstates S --full --exact 'sleep 303'
}
