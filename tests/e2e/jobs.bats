#!/usr/bin/env bats
# Detached jobs, and pinctl cancel, wait, log and promote.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest
# shellcheck disable=SC2030,SC2031 # a test may set its own PIN_HISTORY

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

@test "a refused launch does not take over the name of an earlier job" {
    detach job echo result
    quietly pinctl wait "job$$"
    exits 127 pinrun --detach --name "job$$" ./nothing
    quietly pinctl wait "job$$"
    log_says "job$$" result
    quietly pinctl history --json
    same "$(jq -c '.jobs[1] | [.status, .name, .output]' out)" '[127,"",""]'
}

@test "the history and log name the files that a job's ranks or tasks have of their own" {
    detach ranks -n 2 -outfile-pattern 'r%r.txt' echo hi
    detach tasks --sweep 1..2 --task-output 'tasks/{}' echo hi
    quietly pinctl wait "${id[@]}"
    exits 0 pinctl log "ranks$$"
    says err "files of their own: $WORK/r%r.txt"
    quietly pinctl history "tasks$$"
    says out "^  output +$WORK/pin-${id[tasks]}.out" "^  files +$WORK/tasks/[{][}]"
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

@test "the status lists a user's waiters in the order of their start, also behind a sweep" {
    hold first 12
    note sweep --sweep 1..1
    for name in a b c; do
        note $name -n 12
    done
    names='[.waiting[].name | rtrimstr("'$$'")] | join(" ")'
    status_is "$names" 'sweep a b c'
    quietly pinctl promote "c$$"
    quietly pinctl promote "b$$"
    status_is "$names" 'b c sweep a'
    end first
    quietly pinctl wait "${id[@]}"
    start_order b c sweep a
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

@test "cancel does not signal a process that gets the job's pid while it is at work" {
    needs_root
    without_sanitizers
    cat >scene <<'END'
await() { until "$@"; do sleep 0.02; done; }
is_stopped() { grep -q '^State:.*T' "/proc/$1/status"; }
id=$(pinrun --detach sleep 300) && head=$((${id##*.} % 10000000))
strace -o trace -e trace=writev -e inject=writev:signal=STOP:when=1 pinctl cancel "$id" &
tracer=$!
await grep -qs 'stopped by SIGSTOP' trace
read -r cancel _ <"/proc/$tracer/task/$tracer/children" || true
kill -KILL $head
await test ! -e /proc/$head
echo $((head - 1)) >/proc/sys/kernel/ns_last_pid
sleep 300 &
test $! = $head
kill -STOP $head
await is_stopped $head
kill -CONT "$cancel"
wait $tracer
is_stopped $head
END
    exits 0 unshare --pid --fork --kill-child --mount-proc bash -e scene
}

@test "a job of another host is said to be there" {
    exits 1 pinctl cancel far.4711
    says err 'run this command on far$'
}

# pretend_head NAME OWNER OUTPUT PREFIX...: a process with a control file that belongs to OWNER.
pretend_head() {
    start "$1" python3 -c 'import fcntl, json, os, sys
name, owner, output, *prefix = sys.argv[1:]
control = os.memfd_create("pin-job", 0)
os.fchown(control, int(owner), -1)
os.write(control, json.dumps({"id": name, "version": 1}).encode() + b"\n")
fcntl.lockf(control, fcntl.LOCK_EX)
os.dup2(os.open(output, os.O_PATH), 1)
os.execvp(prefix[0], [*prefix, "sleep", "300"])' "$1$$" "${@:2}"
    eventually says "/proc/${pid[$1]}/comm" sleep
}

@test "root takes no other process for a user's job, and no other file for its output" {
    needs_root
    echo secret >roots
    chmod 640 roots
    echo hers >anas
    chown 54321 anas
    pretend_head honest 54321 anas "${ANA[@]}"
    log_says "honest$$" hers
    pretend_head borrower 54321 roots "${ANA[@]}"
    exits 1 setpriv --groups 0 pinctl log "borrower$$"
    empty out
    pretend_head raised 54321 roots env # as after the exec of a set-user-ID program
    exits 1 pinctl log "raised$$"
    exits 1 pinctl cancel "raised$$"
    says err 'no job'
    for name in honest borrower raised; do
        end $name
    done
}

@test "with --user, root sees a user's ended job, and no more than that user could" {
    needs_root
    share_programs
    install -d -o 54321 -m 700 ana
    { grep -v ^ana: /etc/passwd && echo "ana:x:54321:54321::$WORK/ana:/bin/sh"; } >passwd
    with_ana=(unshare --mount sh -c 'mount --bind passwd /etc/passwd && exec "$@"' -)
    unset PIN_HISTORY XDG_STATE_HOME
    as_ana=(env -C ana HOME="$WORK/ana" PIND_DIR="$WORK/ana/pind" "${ANA[@]}")
    exits 0 "${as_ana[@]}" pinrun --detach=log --name "job$$" sh -c 'printf "a\033[2J\tb\n"; exit 3'
    exits 3 "${as_ana[@]}" pinctl wait "job$$"
    export HOME=$WORK
    exits 125 pinctl wait "job$$"
    says err --user
    exits 3 "${with_ana[@]}" pinctl wait --user ana "job$$"
    quietly "${with_ana[@]}" pinctl history --user 54321
    says out "job$$ +3 failed"
    quietly "${with_ana[@]}" pinctl log --user ana "job$$"
    cmp out ana/log
    quietly "${with_ana[@]}" script -qec "pinctl log --user ana job$$" /dev/null
    says out $'^a[?][[]2J\tb'
    (umask 027 && echo secret >roots)
    ln -sf "$WORK/roots" ana/log
    exits 1 "${with_ana[@]}" pinctl log --user ana "job$$"
    says err 'Permission denied'
    exits 1 "${with_ana[@]}" "${BO[@]}" pinctl history --user ana
    says err 'only root'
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

@test "wait and cancel search the processes and read the history once, however many jobs they name" {
    for name in a b c; do
        detach "$name" sleep 300
    done
    traced=(env ASAN_OPTIONS=detect_leaks=0 strace -o calls -e trace=openat pinctl)
    quietly "${traced[@]}" cancel "a$$" "b$$" "${id[c]##*.}"
    same "$(grep -c "\"$$\"" calls)" 1
    exits 143 "${traced[@]}" wait "${id[a]}"
    once=$(grep -c "$WORK/history" calls)
    exits 143 "${traced[@]}" wait "${id[@]}"
    same "$(grep -c "\"$$\"" calls) $(grep -c "$WORK/history" calls)" "1 $once"
}

@test "wait finds a job that has ended, or has taken over a name, while it waited for another" {
    detach old true
    detach reused true
    quietly pinctl wait "${id[@]}"
    detach first sh -c 'until [ -e go ]; do sleep 0.05; done'
    start wait pinctl wait "${id[old]}" "first$$" "reused$$"
    eventually grep -Eq -- "-> POSIX .* READ +${pid[wait]} " /proc/locks
    detach reused sh -c 'exit 4'
    exits 4 pinctl wait "${id[reused]}"
    touch go
    finishes 4 wait
}
