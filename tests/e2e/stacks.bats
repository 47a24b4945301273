#!/usr/bin/env bats
# pinctl stacks, and the stacks at a timeout or a crash.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load stacks

HOST=$(hostname -s)
MPICH=$BUILD/tests/mpi/mpich4/stuck
OPENMPI=$BUILD/tests/mpi/openmpi4/stuck
SUBJECT=$BATS_FILE_TMPDIR/subject

setup_file() {
    cc -D_GNU_SOURCE -g -w -pthread -rdynamic -o "$SUBJECT" "$SOURCES/subject.c"
}

# launch RANKS ARGUMENT...: starts the job `job`, and waits for a line from each rank.
launch() {
    start job pinrun --name job -n "$1" "${@:2}"
    running job "$1"
}

is_untraced() {
    says "/proc/$1/status" '^TracerPid:\s0$'
}

@test "ranks behind a wrapper script merge by their MPI call, and the wrapper is left out" {
    launch 3 sh -c '"$0" recv 1 | cat' "$OPENMPI"
    eventually shows job "$(deadlock "ranks 0,2 (2 on $HOST)" "rank 1 on $HOST")"
    quietly pinctl stacks job --full
    says out 'in libopen-pal' 'PMPI_Recv in libmpi' 'dash|bash' "tests/mpi/$(at "$STUCK" RECV)"
}

@test "a call that has no frame of its own, such as Open MPI's MPI_Finalize, is named" {
    launch 2 "$OPENMPI" finalize 1
    eventually mentions job '^    MPI_Finalize$' "main at $(at "$STUCK" FINALIZE)"
}

@test "stacks shows a rank that computes, and the program's threads but not the library's" {
    launch 2 "$MPICH" compute 0
    eventually mentions job '^    compute at stuck.c:[0-9]+$' MPI_Barrier
    end job
    launch 2 "$MPICH" thread 0
    eventually mentions job '^other threads of rank 0 ' '^    pthread_mutex_lock$' \
        "take_lock at $(at "$STUCK" LOCK)" '^    pthread_join$'
    same "$(grep -c '^other' out)" 1
}

@test "stacks includes the ranks of a spawned world" {
    start job pinrun --name job -n 1 "$OPENMPI" spawn 0
    eventually mentions job '^spawned world 1 rank 1 on' '^spawned world 1 rank 0 on' \
        '^rank 0 on' '^    spawn at'
}

@test "stacks names a sweep's tasks, and the ranks in them" {
    start job pinrun --name job --sweep 1..3 "$SUBJECT" pause
    running job 3
    eventually mentions job "^tasks 1-3 \(3 on $HOST\):" "stay at $(at "$SOURCES/subject.c" PAUSE)"
    end job
    start job pinrun --name job --sweep 1..2 -n 2 "$MPICH" recv 1
    running job 4
    eventually mentions job '^task 1 rank 0; task 2 rank 0 ' '^task 1 rank 1; task 2 rank 1 '
    has_lines 8 out
}

@test "stacks leaves out the processes of pinrun in a task whose ranks do not use MPI" {
    start job pinrun --name job --sweep 1..1 -n 2 "$SUBJECT" pause
    running job 2
    eventually shows_lines job 4
    says out '^task 1 ranks 0-1 '
}

@test "with --get-stack-traces, a task's ranks show their stacks when asked and at a crash" {
    without_sanitizers # whose search for leaks needs ptrace
    start job pinrun --name job --get-stack-traces --sweep 1..1 -n 2 "$MPICH" recv 1
    running job 2
    eventually mentions job '^task 1 rank 0 ' '^task 1 rank 1 ' '^    MPI_Recv$'
    empty job.err
    end job
    exits 139 pinrun --get-stack-traces --sweep 1..2 --jobs 1 -n 2 "$OPENMPI" crash 1
    same "$(grep -A1 'rank 1 .*crashed by signal 11' err | tail -n +2)" \
        "    crash at $(at "$STUCK" CRASH)"
    says err '^task 1 rank 1 ' '2 of 2 tasks failed'
    lacks err 'run it again|no stack'
    all_clear
}

@test "a task with ranks shows its stacks at its --task-timeout, and another if that is asked for" {
    exits 124 pinrun --task-timeout 2 --sweep 1..1 -n 2 "$MPICH" recv 1
    says err '^pinrun: the stacks of task 1 at its --task-timeout' 'ran past its --task-timeout'
    picture_is <(grep -v '^pinrun: ' err) \
        < <(deadlock "task 1 rank 0 on $HOST (stuck, pid N)" "task 1 rank 1 on $HOST")
    exits 124 pinrun --task-timeout 0.1 --sweep 1..1 sleep 300
    lacks err stacks
    exits 124 pinrun --task-timeout 0.5 --report-state-on-timeout --sweep 1..2 --jobs 1 \
        "$SUBJECT" pause
    same "$(grep -c '^    stay at ' err)" 1
    says err '2 of 2 tasks failed'
    all_clear
}

@test "the ranks of a library's own launcher under pinctl run go by their own numbers" {
    start job pinctl run --cores 3 -- mpiexec.mpich -n 3 "$MPICH" recv 1
    running job 3
    eventually shows "$(status_of '.jobs[0].job')" \
        "$(deadlock "ranks 0,2 (2 on $HOST)" "rank 1 on $HOST")"
}

@test "the stacks of 256 ranks fit a few lines" {
    pretend 'package:2 core:128 pu:1'
    launch 256 sh -c 'exec "$0" $(case $PIN_RANK in 77) echo signals ;; *[13579]) echo epoll ;; esac)' \
        "$SUBJECT"
    eventually mentions job '^ranks 0,2,\.\.\.,254 \(128 on' '^rank 77 on' \
        '^ranks 1,3,\.\.\.,75,79,81,\.\.\.,255 \(127 on' '^    usleep$'
    has_lines 12 out
}

@test "ranks at many places get a line for each, and fit a screen with the odd rank" {
    pretend 'package:2 core:32 pu:1'
    cc -g -w -o places "$SOURCES/places.c"
    local odd
    odd="^rank 7 on .*: pause from odd at $(at "$SOURCES/places.c" ODD)$"
    launch 12 ./places 4
    eventually mentions job "$odd" '^ranks 0,4,8 .*: sleep from place_a0 at' 'stacks --full'
    eventually shows_lines job 6
    end job
    launch 60 ./places 30
    eventually mentions job "$odd" '^ranks 0,30 ' '^\.\.\. and 11 more places, of ranks 4-6,8-'
    has_lines 22 out
    quietly pinctl stacks job --full
    same "$(grep -c '^rank' out)" 31
}

@test "a stripped program shows the names that it has left, and no server is asked for more" {
    strip -o stripped "$SUBJECT"
    start server python3 -uc 'import socket
server = socket.create_server(("127.0.0.1", 0))
print(server.getsockname()[1])
print(server.accept())'
    running server 1
    DEBUGINFOD_URLS=http://127.0.0.1:$(<server.out) DEBUGINFOD_CACHE_PATH=$WORK/cache \
        launch 1 ./stripped pause
    eventually mentions job '^    pause$' '^    stay\+0x[0-9a-f]+ in stripped$' 'compile with -g'
    has_lines 1 server.out
}

@test "a program that was rebuilt since it started shows its own lines" {
    cp "$SUBJECT" subject
    launch 1 ./subject pause
    rm subject && cp /bin/true subject
    eventually mentions job "stay at $(at "$SOURCES/subject.c" PAUSE)"
}

@test "a static program, and one whose library was deleted, show their functions" {
    cc -D_GNU_SOURCE -g -w -static -pthread -o static "$SOURCES/subject.c"
    launch 1 ./static pause
    eventually mentions job "stay at $(at "$SOURCES/subject.c" PAUSE)" '^    main at'
    lacks out _start
    end job
    cc -D_GNU_SOURCE -w -shared -fPIC -pthread -o libsubject.so "$SOURCES/subject.c"
    cc -o thin "$WORK/libsubject.so"
    launch 1 ./thin pause
    rm libsubject.so
    eventually mentions job '^    stay\+0x[0-9a-f]+ in libsubject.so$' '^    main\+'
}

@test "a rank under a debugger is named as such, and the others have their stacks" {
    launch 2 --tool '1:strace -o /dev/null' "$SUBJECT" pause
    exits 1 pinctl stacks job
    says out '^rank 0 on' '^rank 1 on' 'no stack: strace traces it already'
}

@test "C++ names are readable, and the standard library's inlined frames are one call" {
    c++ -g -O2 -pthread -o grid "$SOURCES/grid.cc"
    launch 1 ./grid
    eventually mentions job '^    std::mutex::lock$' \
        "^    ocean::Grid<double>::step at $(at "$SOURCES/grid.cc" LOCK)$"
    has_lines 4 out
}

@test "control characters in a program's name and symbols do not reach the terminal" {
    objcopy --strip-debug --redefine-sym $'stay=a\e[2Jb' "$SUBJECT" $'x\e]0;y\a'
    strip -N stay $'x\e]0;y\a'
    exits 124 pinrun --timeout 0.5 --report-state-on-timeout -n 1 $'./x\e]0;y\a' pause
    says err ' in x\?\]0;y\?$' '^    a\?\[2Jb'
    lacks err '[[:cntrl:]]'
}

# signals_arrive OPTION...
signals_arrive() {
    launch 1 "$@" "$SUBJECT" signals
    local rank
    rank=$(pids_of job)
    start sender bash -c 'for ((n = 0; n < 1 || $(wc -c <stop) == 0; n += 20)); do
        for _ in {1..20}; do kill -RTMIN $0; done
    done; kill -RTMIN+1 $0; echo "$n signals"' "$rank" >stop
    for _ in {1..10}; do
        mentions job '^rank 0'
    done
    echo >stop
    finishes 0 sender
    finishes 0 job
    same "$(tail -n 1 job.out)" "$(cat sender.out)"
}

@test "no signal is lost while stacks are taken, or under --get-stack-traces" {
    signals_arrive
    signals_arrive --get-stack-traces
}

@test "stacks interrupts no system call, and nothing traces a rank before or after it" {
    launch 1 "$SUBJECT" epoll
    is_untraced "$(pids_of job)"
    eventually mentions job '^    epoll_wait$'
    is_untraced "$(pids_of job)"
    mentions job '^    epoll_wait$'
    lacks "/proc/$(agent_of job)/maps" libdw
    has_lines 1 job.out
}

@test "a stopped rank shows as such, and stays stopped" {
    launch 2 "$SUBJECT" pause
    local stopped
    stopped=$(pids_of job | tail -n 1)
    kill -STOP "$stopped"
    eventually in_state T "$stopped"
    mentions job '^rank 1 on .*, stopped:$'
    eventually in_state T "$stopped"
    kill -CONT "$stopped"
    eventually mentions job '^ranks 0-1 '
}

@test "a rank in uninterruptible sleep holds up no stack, and goes on when it wakes" {
    start job pinrun --name job -n 1 "$SUBJECT" vfork : -n 1 "$SUBJECT" signals
    running job 2
    eventually in_state D "$(pids_of job | head -n 1)"
    mentions job '^rank 0 on .*, in uninterruptible sleep:$' '^rank 1 on '
    grep -A2 uninterruptible out | says - '^    await_child at'
    kill -RTMIN+1 "$(pids_of job | tail -n 1)"
    touch wake
    finishes 0 job
    says job.out awake
}

@test "a forbidden ptrace is explained, with the cure" {
    without_sanitizers # whose search for leaks needs ptrace
    start job "$BUILD/tests/programs/no_ptrace" pinrun --name job --get-stack-traces -n 2 "${HOLD[@]}"
    running job 2
    exits 1 pinctl stacks job
    says out '^ranks 0-1 ' 'no stack: ptrace is forbidden.*SYS_PTRACE'
    one_message job.err 'a crash will show no stack: ptrace is forbidden'
}

@test "without libdw, stacks says what to install, and the job goes on" {
    touch libdw.so.1
    LD_LIBRARY_PATH=$WORK hold job 1 --name job
    exits 1 pinctl stacks job
    says out "^no stacks from $HOST: .*libdw.so.1.*install .*libdw1"
    eventually alive "$(pids_of job)"
    end job
}

@test "stacks says so if a job is unknown, waits or is suspended" {
    exits 2 pinctl stacks
    exits 1 pinctl stacks nothing
    hold first 12 --name first
    queue second 1 --name second
    exits 1 pinctl stacks second
    says err 'has not started yet'
    kill -STOP "${pid[first]}"
    exits 1 pinctl stacks first
    says err "stopped; continue it .*${pid[first]}"
    kill -CONT "${pid[first]}"
    eventually mentions first '^ranks 0-11 '
}

@test "a job's head tells another user nothing, and its socket goes with it" {
    needs_root
    hold job 1 --name job
    local name ask='import socket, sys
head = socket.socket(socket.AF_UNIX)
head.connect("\0" + sys.argv[1])
try:
    head.sendall(b"""{"version": 1, "verb": "stacks"}\n""")
    print(head.recv(4096).decode(), end="")
except ConnectionError:
    pass'
    name=$(grep -o "pinrun/${pid[job]}/.*" /proc/net/unix)
    quietly setpriv --reuid 65534 /usr/bin/python3 -c "$ask" "$name"
    empty out
    quietly /usr/bin/python3 -c "$ask" "$name"
    says out 'rank 0'
    kill -KILL "${pid[job]}"
    eventually lacks /proc/net/unix "$name"
}

@test "an MPI job shows its stacks at its --timeout, and another only if that is asked for" {
    exits 124 pinrun --timeout 2 -n 2 "$MPICH" recv 1
    says err '^pinrun: the job ran past its --timeout'
    picture_is <(grep -v '^pinrun: ' err) < <(deadlock "rank 0 on $HOST (stuck, pid N)" "rank 1 on $HOST")
    exits 124 pinrun --timeout 0.1 -n 1 sleep 300
    has_lines 1 err
    exits 124 "$BUILD/compat/mpirun" --timeout 1 --report-state-on-timeout -np 1 "$SUBJECT" pause
    says err '^    stay at '
}

@test "a library's own launcher shows its stacks at a timeout, under pinctl run or as a task" {
    exits 124 pinctl run --cores 2 --timeout 2 -- mpiexec.mpich -n 2 "$MPICH" recv 1
    says err '^rank 1 on' "^    receive at $(at "$STUCK" RECV)"
    exits 124 pinrun --task-timeout 2 --sweep 1..1 mpiexec.mpich -n 2 "$MPICH" recv 1
    says err '^task 1 rank 1 on' "^    receive at $(at "$STUCK" RECV)"
    exits 124 pinctl run --cores 1 --timeout 0.1 -- sleep 300
    has_lines 1 err
}

@test "a call through a null pointer shows its line, also past the library's handler" {
    local program
    for program in "$OPENMPI" "$MPICH"; do
        exits 139 pinrun --get-stack-traces -n 1 "$program" null 0
        picture_is <(grep -A2 'crashed by signal 11' err | tail -n +2) <<END
    call_nothing at $(at "$STUCK" NULL)
    main at $(at "$STUCK" CALL)
END
        lacks err 'compile with -g'
    done
}

@test "with --get-stack-traces, a crash shows its own line, past the library's handler" {
    exits 139 pinrun --get-stack-traces -n 2 "$OPENMPI" crash 1
    same "$(grep -A1 '^rank 1 .*crashed by signal 11' err | tail -n 1)" "    crash at $(at "$STUCK" CRASH)"
    lacks err 'run it again'
    exits 134 pinrun --get-stack-traces -n 2 sh -c '"$0" abort 0; exit' "$MPICH"
    says err '^rank 0 .*crashed by signal 6' '^    abort$' "main at $(at "$STUCK" ABORT)"
    all_clear
}

@test "with --get-stack-traces, SIGFPE, SIGBUS, a thread's crash and a full stack show too" {
    local divide
    divide="^    divide at $(at "$SOURCES/subject.c" DIVIDE)$"
    exits 136 pinrun --get-stack-traces -n 4 "$SUBJECT" divide
    same "$(grep -c "$divide" err)" 1
    exits 136 pinrun --get-stack-traces -n 1 "$SUBJECT" thread
    says err "$divide"
    exits 136 pinrun --get-stack-traces --sweep 1..1 "$SUBJECT" divide
    says err '^task 1 on' "$divide"
    exits 135 pinrun --get-stack-traces -n 1 "$SUBJECT" bus
    says err "read_past_end at $(at "$SOURCES/subject.c" BUS)"
    ulimit -s 8192
    exits 139 pinrun --get-stack-traces -n 1 "$SUBJECT" recurse
    says err '^    recurse at subject.c:[0-9]+ \([0-9]+ times\)$'
}

@test "with --get-stack-traces, a fault that is mended is no crash, and ranks can be stopped" {
    quietly pinrun --get-stack-traces -n 1 "$SUBJECT" mend
    launch 1 --get-stack-traces "$SUBJECT" signals
    local rank
    rank=$(pids_of job)
    kill -STOP "$rank"
    eventually mentions job ', stopped:$'
    kill -RTMIN+1 "$rank"
    mentions job ', stopped:$'
    kill -CONT "$rank"
    finishes 0 job
}

@test "a failed job ends threads that --get-stack-traces follows, also outside a rank's group" {
    exits 3 pinrun --get-stack-traces -n 1 sh -c 'setsid python3 -c "$0" >/dev/null 2>&1 &
        until [ -e up ]; do sleep 0.02; done; exit 3' 'import threading, time
threading.Thread(target=time.sleep, args=[300]).start()
open("up", "w")'
    all_clear
}

@test "without --get-stack-traces, the message of a crash names that option" {
    exits 136 pinrun -n 1 "$SUBJECT" divide
    one_message err 'signal 8.*run it again with --get-stack-traces'
    exits 136 pinrun -n 1 sh -c '"$0" divide; exit' "$SUBJECT"
    one_message err 'status 136.*--get-stack-traces'
    exits 136 pinrun --sweep 1..1 "$SUBJECT" divide
    says err 'task 1 .*--get-stack-traces'
    exits 143 pinrun -n 1 sh -c 'kill $$'
    lacks err stack
}
