#!/usr/bin/env bats
# Output and results must not be lost, whatever becomes of the reader, the terminal or the disk.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load sweep
shopt -s extglob

each_library() {
    libraries=(openmpi4 mpich4)
    [[ ! ${PIN_TEST_MPI_ROOT-} ]] || libraries+=(openmpi5 mpich5 mvapich intel)
}

# over_quota FILE COMMAND...: closing that file fails.
over_quota() {
    without_sanitizers
    pinctl status >/dev/null # the daemon must not start under the filter
    exits 125 "$BUILD/tests/programs/failing_close" "$@"
    says err 'quota exceeded'
}

# late_reader NAME ARGUMENT...: pinrun's output is counted once the file `go` exists.
late_reader() {
    start "$1" bash -o pipefail -c '(echo $BASHPID >"$0.pid"; exec pinrun "$@") |
        { until [[ -e go ]]; do sleep 0.02; done; wc -l; }' "$@"
}

@test "a dying MPI rank's last output arrives under every name, also from behind a script" {
    each_library
    for library in "${libraries[@]}"; do
        probe=$BUILD/tests/mpi/$library/probe
        start abort "$BUILD/compat/mpiexec" -n 2 "$probe" last-words abort
        start crash pinrun -n 2 "$probe" last-words crash
        start script pinrun -n 2 sh -c '"$0" last-words crash' "$probe"
        start ended pinrun -n 2 env "$probe" last-words stay
        eventually test -e ready
        end ended
        finishes 7 abort
        finishes 139 crash
        finishes '1*' script
        for name in abort crash script ended; do
            says $name.out '^last words$'
        done
        rm ready
    done
}

@test "the last output of a dying Python program under Open MPI arrives" {
    unset PYTHONUNBUFFERED
    exits 5 pinrun -n 1 /usr/bin/python3 -c 'from mpi4py import MPI
print("last words"); MPI.COMM_WORLD.Abort(5)'
    says out '^last words$'
}

@test "a program gets a pty just where its own launcher gives one and it is needed" {
    mkdir hydra && ln -s "$(command -v mpiexec.mpich)" hydra/mpiexec
    PATH=$PWD/hydra:$PATH quietly "$BUILD/compat/mpirun" -n 1 test -p /dev/stdout
    for library in openmpi4:/dev/pts/ mpich4:pipe:; do
        start job "$BUILD/compat/mpirun" -n 1 "$BUILD/tests/mpi/${library%%:*}/probe" hold
        running job 1
        [[ $(readlink "/proc/$(pids_of job)/fd/1") == "${library#*:}"* ]]
        end job
    done
}

@test "a rank that fails after MPI_Finalize lets the others finish, and gives the status" {
    each_library
    for library in "${libraries[@]}"; do
        start "$library" pinrun -n 2 sh -c '"$0" fail-last || exit
            until [ -e go ]; do sleep 0.02; done; echo written' "$BUILD/tests/mpi/$library/probe"
        eventually says "$library.err" 'rank 1 .* status 1'
    done
    # By the time that another failed job has been ended, these would have been too.
    exits 3 pinrun --bind-to none sleep 300 : sh -c 'exit 3'
    touch go
    for library in "${libraries[@]}"; do
        finishes 1 "$library"
        says "$library.out" written
    done
}

@test "a rank that fails between two MPI programs still ends the job" {
    exits 1 pinrun -n 2 sh -c '"$0" fail-last && "$0"' "$BUILD/tests/mpi/openmpi4/probe"
    says err 'rank 1 .* status 1' MPI_Init
}

@test "jobs, running or waiting, outlive their terminal" {
    mkfifo keys
    exec 8<>keys
    cat >login <<'END'
set -m
(pinrun -n 12 sh -c 'touch ready; until [ -e go ]; do sleep 0.02; done; echo remark >&2
    [ $PIN_RANK != 0 ] || seq 99999 >&2; echo result' >first; echo $? >first.status) &
until [ -e ready ]; do sleep 0.02; done
(until [ -e gone ]; do sleep 0.02; done; pinrun echo result >second; echo $? >second.status) &
END
    INPUT=keys start screen env SHELL=/bin/sh script -qefc 'sh login' /dev/null
    finishes 0 screen
    touch gone
    eventually status_is '.waiting | length' 1
    touch go
    eventually says second.status '^0$'
    eventually says first.status '^0$'
    has_lines 12 first
    has_lines 1 second
}

@test "a waiting job outlives the reader of its messages" {
    hold first 12
    start job bash -o pipefail -c 'exec 2> >(:); wait $!; exec pinrun echo result'
    eventually status_is '.waiting | length' 1
    end first
    finishes 0 job
    says job.out result
}

@test "an output file that fails when it is closed fails the job" {
    over_quota out pinrun echo result
    over_quota out pinrun --dry-run true
    over_quota out.0 pinrun -outfile-pattern out.%r echo result
    over_quota report pinrun --report=report true
    over_quota log pinrun --sweep 1..2 --log log true
}

@test "a task whose output fails when it is closed is run again by --resume" {
    sweep=(pinrun --sweep 1..2 --jobs 1 --log log --resume)
    over_quota 2.txt "${sweep[@]}" --task-output {}.txt echo {}
    same "$(logged .status)" "0 125"
    rm log
    over_quota out "${sweep[@]}" echo {}
    quietly "${sweep[@]}" echo {}
    same "$(xargs <out)" "1 2"
}

@test "after a time limit or a signal, a late reader still gets every line" {
    late_reader timed --timeout 1 sh -c 'seq 100000; exec sleep 300'
    late_reader ended sh -c 'trap "exit 0" TERM; seq 100000; touch ready; sleep 300 & wait'
    late_reader dropped sh -c 'seq 100000; touch ready.too; exec sleep 300'
    eventually test -e ready -a -e ready.too
    kill -TERM "$(<ended.pid)" "$(<dropped.pid)"
    for name in timed ended dropped; do
        eventually says $name.err 'output wait for their reader'
    done
    kill -TERM "$(<dropped.pid)"
    eventually says dropped.err 'dropped [0-9.]+ KiB'
    touch go
    finishes 124 timed
    finishes 0 ended
    finishes 143 dropped
    same "$(cat timed.out ended.out | xargs)" "100000 100000"
}

@test "ranks with much output take turns at a slow reader" {
    start job bash -c 'pinrun --oversubscribe -n 48 sh -c "touch \$PIN_RANK.up; exec yes \$PIN_RANK" |
        { until [[ $(ls | grep -c up$) = 48 ]]; do sleep 0.02; done; head -c 8M; } |
        awk "!seen[\$0]++ { print }" | grep -cx "[0-9]*"'
    finishes 0 job
    same "$(<job.out)" 48
}

@test "a progress bar shows in a file, and so does a question to the user" {
    start bar pinrun -n 2 sh -c 'printf "\r%s%%" 5$PIN_RANK; exec sleep 300'
    start other pinrun sh -c 'printf "50%%\r"; exec sleep 300'
    mkfifo keys
    exec 8<>keys
    INPUT=keys start question pinrun -n 1 sh -c 'printf "name? "; read -r name; echo "$name"'
    eventually says bar.out 50% 51%
    eventually says other.out 50%
    eventually says question.out 'name\? '
    echo Ada >keys
    finishes 0 question
    same "$(<question.out)" "name? Ada"
}

@test "unfinished lines of many ranks take bounded memory" {
    without_sanitizers
    start job sh -c 'exec "$@" >/dev/null' - pinrun --oversubscribe -n 64 sh -c \
        'head -c 3000000 /dev/zero; echo 0 $$ >>ranks.out; exec sleep 300'
    running ranks 64
    says "/proc/$(agent_of ranks)/status" '^VmHWM:\s+[0-9]{4,5} kB'
}

@test "a sweep keeps the values that its file had at the start" {
    seq -f '%05000g' 30 >list
    cp list values
    quietly pinrun --sweep @list --jobs 1 sh -c 'echo "$0"; seq -f "%0777g" 999 >list' {}
    cmp out values
}

@test "a task whose output file cannot be opened fails without running, and the rest run" {
    mkdir 2.txt
    sweep=(pinrun --sweep 1..3 --jobs 1 --log log --resume --task-output {}.txt sh -c 'echo $0 >>ran' {})
    exits 125 "${sweep[@]}"
    says err 'task 2 .* cannot write to 2.txt'
    same "$(xargs <ran)" "1 3"
    rmdir 2.txt
    quietly "${sweep[@]}"
    same "$(xargs <ran)" "1 3 2"
}

@test "resuming a sweep from another directory gets a warning" {
    quietly pinrun --sweep 1..2 --log log true
    mkdir other
    exits 0 env -C other pinrun --sweep 1..2 --log ../log --resume true
    says err "begun in another directory, \"$WORK\""
}

@test "a script's \$0 is as it was typed" {
    printf '#!/bin/sh\necho "$0"\n' >script
    chmod +x script
    quietly pinrun ./script
    same "$(<out)" ./script
}

@test "under a low limit on the stack or on files, a job runs or is told which is too low" {
    without_sanitizers
    echo a >list
    for line in '-n 2 cat list' '--report -n 2 true' '--sweep @list -n 2 echo {}' '--dry-run true'; do
        exits 0 bash -c "ulimit -s 64; echo input | pinrun $line"
    done
    exits 125 bash -c 'ulimit -s 64; pinrun --cpus-per-rnak 2 true'
    exits 125 bash -c 'ulimit -s 32; pinrun true'
    says err 'ulimit -s'
    for files in 5 12 16 18 20 22 24 28 32; do
        for line in '--sweep 1..2 echo {}' '-n 2 echo 2'; do
            exits '@(0|125)' bash -c "ulimit -n $files; pinrun $line"
            cat err >>out
            says out '^2$|ulimit'
        done
    done
}

@test "--resume takes a file with NUL bytes for neither a new log nor a whole one" {
    printf '{\0"\0a\0"\0}\0' | tee other >copy
    exits 125 pinrun --sweep 1..1 --log other --resume true
    cmp other copy
    quietly pinrun --sweep 1..2 --jobs 1 --log whole true
    { head -n 2 whole && head -c 50 /dev/zero && tail -n 1 whole; } >log
    exits 125 pinrun --sweep 1..2 --log log --resume true
    says err 'log:3: this is not the record'
}
