#!/usr/bin/env bats
# Detached jobs, and pinctl cancel, wait, log and promote.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load jobs
load system

@test "a detached job prints only its id, and keeps its output and status for later" {
    detach job -n 2 sh -c 'echo "out $PIN_RANK"; echo err >&2; until [ -e go ]; do sleep 0.02; done; exit 3'
    one_message err "has started.* $WORK/pin-${id[job]}.out"
    status_is '.jobs[] | [.job, .name, .detached]' "[\"${id[job]}\",\"job$$\",true]"
    start follow pinctl log -f "job$$"
    start wait pinctl wait "${id[job]##*.}"
    eventually says follow.out 'out 0' 'out 1' '^err'
    alive "${pid[follow]}" "${pid[wait]}"
    touch go
    finishes 3 wait
    finishes 0 follow
    cmp follow.out "pin-${id[job]}.out"
    same "$(stat -c %a "pin-${id[job]}.out")" 600
    exits 3 pinctl wait "job$$"
    log_says "${id[job]}" 'exited with status 3'
    exits 1 pinctl cancel "job$$"
    says err 'already ended, with status 3'
}

@test "a launch that is refused fails before it detaches, and leaves no file" {
    hold first 12
    exits 127 pinrun --detach ./nothing
    one_message err 'not found'
    exits 75 pinrun --detach --when-full fail true
    one_message err 'no free cores'
    exits 75 pinrun --detach --when-full fail --sweep 1..2 true
    says err 'no free cores'
    exits 125 pinrun --detach --no-oversubscribe -n 13 true
    exits 125 pinrun --detach --sweep @nothing true
    says err nothing
    exits 125 pinrun --detach=no/such/file true
    one_message err 'cannot write to no/such/file'
    exits 125 pinrun --detach=/dev/null true
    one_message err 'not a regular file'
    exits 125 pinrun --detach --name $'a\e[2J' true
    one_message err printable
    for variable in PBS_JOBID=1.n SLURM_JOB_ID=1 'LSB_MCPU_HOSTS=localhost 1'; do
        exits 125 env "$variable" pinrun --detach true
        one_message err 'batch job'
    done
    empty out
    same "$(find . -name 'pin-*.out')" ''
}

@test "where its output cannot be written, a detached job uses the home, or says so" {
    needs_root
    mkdir home small
    exits 0 env -C /proc HOME="$WORK/home" pinrun --detach echo kept
    quietly pinctl wait "$(<out)"
    same "$(cat home/pin-*.out)" kept
    exits 127 unshare --mount sh -c 'mount -t tmpfs -o size=4k small small && cd small &&
        head -c 4096 /dev/zero >full && pinrun --detach ./nothing'
    one_message err 'did not take the reason'
}

@test "--detach says why it does not return while pind hangs, and a signal then ends the job" {
    daemon=$(status_of .daemon.pid)
    kill -STOP "$daemon"
    start job pinrun --detach --wait-timeout 1h touch ran
    eventually says job.err 'pind did not answer'
    end job
    kill -CONT "$daemon"
    all_clear
    empty job.out
    same "$(find . -name 'pin-*.out' -o -name ran)" ''
}

@test "a detached job holds no pipe of its caller, and gets only the input that is meant for it" {
    exits 0 sh -c 'pinrun --detach sleep 300 4>&1 2>&1 | cat'
    printf '%s\n' a b c >list
    exits 0 bash -c 'pinctl wait $(echo piped | pinrun --detach=log cat) &&
        pinctl wait $(pinrun --detach=log cat <(echo substituted)) &&
        pinctl wait $(pinrun --detach=log head -n 1 <list) &&
        pinctl wait $(echo swept | pinrun --detach=log --sweep @- echo {})'
    same "$(grep -v ^pinrun log | xargs)" 'piped substituted a swept'
    loop='while read -r line; do pinctl wait $(pinrun --detach=log cat); echo "$line"; done'
    for script in "$loop <list" "cat list | $loop"; do
        exits 0 bash -c "$script"
        same "$(xargs <out)" 'a b c'
    done
    says err 'gets no input'
}

@test "detached jobs of every kind start in order, also across a killed daemon" {
    hold first 8
    note wide -n 12
    one_message err 'waits in the queue'
    note narrow
    quietly pinrun "${NOTE[@]}" foreground
    note unbound --bind-to none
    detach sweep --sweep 1..1 "${NOTE[@]}" sweep
    kill_daemon
    note sharing -n 12 --when-full share
    exits 0 pinctl run --detach --name "run$$" --cores 12 -- "${NOTE[@]}" run
    exits 75 pinrun --detach --when-full fail true
    says err "your earlier job ${id[wide]}"
    start_order foreground
    pinctl shutdown
    end first
    quietly pinctl wait "${id[@]}" "run$$"
    same "$(head -n 2 started | xargs)" 'foreground wide'
    same "$(sort started | xargs)" 'foreground narrow run sharing sweep unbound wide'
    empty "pin-${id[narrow]}.out"
}

@test "detached jobs keep their order when a new daemon has no record of them" {
    hold first 8
    note wide -n 12 --when-full wait
    note narrow
    agent=$(pgrep -P $((${id[wide]##*.} % 10000000)))
    kill -STOP "$agent"
    grep -lF -e "${id[wide]}" -e "${id[narrow]}" pind/claims/*.json | xargs rm
    kill_daemon
    eventually status_is '[.waiting[].job]' "[\"${id[narrow]}\"]"
    kill -CONT "$agent"
    end first
    quietly pinctl wait "${id[@]}"
    start_order wide narrow
}

@test "a job detaches under an earlier release's daemon, and says that this keeps no order" {
    samples=$ROOT/tests/formats/0.1
    pretend "$(<"$samples/machine")"
    install -d -m 700 "$PIND_DIR"
    start old python3 "$ROOT/tests/programs/samples.py" answer "$samples/messages.jsonl" 11
    running old 1
    detach job -n 2 --cpus-per-rank 2 --map-by core true
    says err 'keeps no order'
    quietly pinctl wait "job$$"
}

@test "a detached sweep keeps its cores from its user's later detached jobs, but not a promoted one" {
    detach sweep --sweep 1..4 --cpus-per-rank 12 sh -c 'echo {} >>started; until [ -e go ]; do sleep 0.02; done'
    note later -n 12
    note urgent -n 12
    quietly pinctl promote "urgent$$"
    eventually start_order 1
    touch go
    quietly pinctl wait "${id[@]}"
    start_order 1 urgent 2 3 4 later
}

@test "promote puts a job before its user's other waiters, detached or not, and outlasts the daemon" {
    hold first 12
    start plain pinrun -n 12 "${NOTE[@]}" plain
    eventually says plain.err waiting
    for name in a b c; do
        note $name -n 12
    done
    detach sweep --sweep 1..1 --cpus-per-rank 12 "${NOTE[@]}" sweep
    quietly pinctl promote "sweep$$"
    kill_daemon
    quietly pinctl promote "c$$"
    status_is '.waiting[0] | [.name, .promoted]' "[\"c$$\",true]"
    exits 1 pinctl promote "$(status_of '.jobs[].job')"
    says err 'already started'
    kill_daemon
    end first
    quietly pinctl wait "${id[@]}"
    finishes 0 plain
    start_order c sweep plain a b
}

@test "cancel ends jobs that run, wait or are stopped, and starts none of them meanwhile" {
    hold first 12 --name "first$$"
    note second -n 12
    queue third 12 --name "third$$"
    kill -STOP "${pid[first]}" "${pid[third]}"
    exits 1 pinctl cancel "first$$" nothing "second$$" "${id[second]}" "third$$"
    has_lines 1 err
    says err "no job 'nothing'"
    gone "${pid[first]}" "${pid[third]}"
    finishes 143 first
    finishes 143 third
    says first.err "cancelled by $(id -un)"
    exits 143 pinctl wait "second$$"
    [[ ! -e started ]]
    all_clear
}

@test "cancel --signal reaches every rank, and KILL ends a job that ignores the others" {
    detach job -n 12 bash -c 'trap "echo got" USR1 WINCH; trap "" TERM; echo up; while :; do sleep 300 & wait; done'
    note waiter
    eventually has_lines 12 "pin-${id[job]}.out"
    quietly pinctl cancel "job$$" --signal sigwinch
    eventually has_lines 24 "pin-${id[job]}.out"
    quietly pinctl cancel --signal STOP "job$$"
    eventually status_is '.jobs[].stopped' true
    quietly pinctl cancel --signal CONT "job$$"
    eventually status_is '.jobs[].stopped' false
    exits 1 pinctl cancel --signal USR1 "waiter$$"
    says err 'has not started'
    exits 2 pinctl cancel --signal NONE "job$$"
    quietly pinctl cancel --signal 9 "job$$" "waiter$$"
    exits 137 pinctl wait "job$$"
    exits 137 pinctl wait "waiter$$"
    all_clear
}

@test "cancel, wait and log need no daemon, start none, and work without a history" {
    export PIN_HISTORY=off
    detach job sh -c 'echo up; exec sleep 300'
    eventually log_says "job$$" up
    pinctl shutdown
    export PIND_DIR=$WORK/none
    start wait pinctl wait "job$$"
    eventually says /proc/locks "-> POSIX.* ${pid[wait]} "
    log_says "job$$" up
    quietly pinctl cancel "job$$"
    finishes 143 wait
    [[ ! -e none ]]
}

@test "a name that several jobs have is refused, and a killed job's number names no other process" {
    detach one sleep 300
    first=${id[one]}
    detach one sleep 300
    exits 1 pinctl cancel "one$$"
    says err "2 jobs are called 'one$$'" "$first" "${id[one]}"
    exits 125 pinctl wait "one$$"
    kill -KILL $((${first##*.} % 10000000))
    exits 137 pinctl wait "$first"
    exits 1 pinctl cancel "$first"
    start other sleep 300
    exits 1 pinctl cancel "${pid[other]}" "${first%.*}.${pid[other]}"
    alive "${pid[other]}"
    end other
    quietly pinctl cancel "one$$"
    all_clear
}

@test "only its owner and root can touch a job, or see its name, arguments and directory" {
    needs_root
    share_programs
    install -d -o 54321 private
    start daemon pind --system
    eventually says daemon.err serving
    for name in runs waits; do
        exits 0 env -C private PIN_HISTORY=off "${ANA[@]}" pinrun --detach --name "$name$$" -n 12 \
            sh -c 'echo up; exec sleep 300' secret 'two words'
    done
    job=$(<out)
    for command in "cancel $job" "promote $job" "log runs$$" "wait $job"; do
        # shellcheck disable=SC2086
        exits '@(1|125)' env PIN_HISTORY=off "${BO[@]}" pinctl $command
        says err 'no job'
    done
    quietly "${BO[@]}" sh -c 'pinctl status; pinctl status --json'
    says out "$job"
    lacks out "secret|private|(runs|waits)$$"
    quietly pinctl metrics
    lacks out "secret|private|(runs|waits)$$"
    for reader in env "${ANA[*]}"; do
        # shellcheck disable=SC2086
        quietly $reader pinctl status --json
        same "$(jq -c '.waiting[] | [.name, .arguments[2:], .directory]' out)" \
            "[\"waits$$\",[\"secret\",\"two words\"],\"$WORK/private\"]"
    done
    quietly pinctl status
    says out "^A .* runs$$ " "^1 .* waits$$ " "$job .*/private +sh -c 'echo up"
    eventually log_says "runs$$" up
    quietly pinctl promote "$job"
    quietly setpriv --bounding-set -sys_ptrace pinctl cancel "$job" "runs$$"
    status_is '[.jobs[], .waiting[]]' '[]'
    rm -r private
}

@test "the status shows a job's odd and endless arguments as short, printable text" {
    detach job sh -c 'exec sleep 300' $'\e[2J\xff' $(seq 20000)
    status_is '.jobs[].arguments | [.[2], .[-1], length]' '["?[2J?","...",65]'
}

# logged_in CGROUP: detaches a job from that cgroup, with the folders etc and var as systemd's.
logged_in() {
    echo "0::$1" >cgroup
    exits 0 unshare --mount sh -ec 'mount --bind etc /etc/systemd; mount --bind var /var/lib
        mount --bind cgroup /proc/$$/cgroup; exec pinrun --detach=log true'
}

@test "--detach says when systemd would kill the job at the logout, and how to prevent that" {
    needs_root
    session=/user.slice/user-0.slice/session-4.scope
    desktop=/user.slice/user-0.slice/user@0.service/app.slice/terminal.scope
    mkdir -p etc/logind.conf.d var/systemd/linger
    printf '[Login]\r\nKillUserProcesses = yes\r\n' >etc/logind.conf
    logged_in $session
    lacks err warning # root is spared by default
    printf '[Login]\nKillExcludeUsers=ana bo\n' >etc/logind.conf.d/10.conf
    logged_in $session
    says err 'KillUserProcesses.*enable-linger.*systemd-run --user --scope'
    logged_in /system.slice/cron.service
    lacks err warning
    logged_in $desktop
    says err 'last login.*enable-linger'
    touch var/systemd/linger/root
    logged_in $desktop
    lacks err warning
    printf '[Login]\nKillUserProcesses=no\n#KillUserProcesses=yes\n' >etc/logind.conf.d/20.conf
    logged_in $session
    lacks err warning
}
