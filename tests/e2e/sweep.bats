#!/usr/bin/env bats
# pinrun --sweep on one host: its cores, and its tasks' lives.
# shellcheck disable=SC2016,SC2154 # tasks expand their own variables; helpers.bash sets the rest

load helpers
load sweep

@test "a sweep runs 400 tasks once each, none on a drained core, and never two on one core" {
    quietly pinctl drain 5
    quietly pinrun --sweep 1..400 --log log "${ALONE[@]}"
    each_ran_once 400
    lacks ran ' 5$'
    same "$(logged '.value + " " + .cpus')" "$(sort -n ran | cut -d' ' -f1,3 | xargs)"
    all_clear
}

@test "after a kill, --resume repeats only the tasks that were running" {
    quietly pinctl drain 5
    survives_a_kill 11
    lacks ran ' 5$'
}

@test "a sweep gives cores to a new job within one round of tasks, and then takes them back" {
    start sweep pinrun --sweep 1..1000 "${STAY[@]}"
    running sweep 12
    distinct 12 "$(cpus_of sweep)"
    status_is .waiting '[]'
    queue job 8
    let_go sweep 1,8
    running job 8
    let_go sweep 9,12
    running sweep 16
    distinct 12 "$(cpus_of job)" "$(tail -n 4 sweep.out | cut -d' ' -f3)"
    end job
    running sweep 24
    end sweep
    all_clear
}

@test "a sweep leaves a drained core after its task, and takes it again when it is resumed" {
    pretend 'core:2 pu:1'
    start sweep pinrun --sweep 1..1000 "${STAY[@]}"
    running sweep 2
    exits 0 pinctl drain 0
    let_go sweep 1,2
    running sweep 3
    eventually status_is '[.jobs[].cpus]' '["1"]'
    exits 0 pinctl resume 0
    running sweep 4
    same "$(tail -n 2 sweep.out | cut -d' ' -f3 | xargs)" "1 0"
}

@test "a sweep outlives its daemon, and still gives cores to other jobs" {
    pretend 'core:2 pu:1'
    start sweep pinrun --sweep 1..1000 "${STAY[@]}"
    running sweep 2
    kill_daemon
    queue job 2
    let_go sweep 1,2
    running job 2
    end job
    running sweep 4
}

@test "--jobs, a host's slots and --exclude-cpus limit a sweep" {
    start a pinrun --sweep 1..99 --jobs 2 --exclude-cpus 0-5 "${STAY[@]}"
    running a 2
    start b pinrun --sweep 1..99 -hosts localhost:3 "${STAY[@]}"
    running b 3
    quietly pinrun -n 7 --when-full fail true
    same "$(cpus_of a | awk '$1 < 6')" ""
    has_lines 2 a.out
    has_lines 3 b.out
}

@test "on a full node a sweep waits, fails or shares as it is told" {
    hold full 12
    exits 75 pinrun --sweep 1..3 --when-full fail true
    exits 75 pinrun --sweep 1..3 --wait-timeout 10ms true
    exits 0 pinrun --sweep 1..3 --when-full share echo {}
    one_message err share
    has_lines 3 out
    start sweep pinrun --sweep 1..3 echo {}
    eventually says sweep.err waiting
    end full
    finishes 0 sweep
}

# bats test_tags=alone
@test "a sweep's tasks are bound, by the kernel's account" {
    real_machine
    exits 0 pinrun --sweep 1..6 sh -c 'grep -x "Cpus_allowed_list:.$PIN_CPUS" /proc/self/status'
    same "$(cut -f2 out | grep -cxF "${cores[@]/#/-e}")" 6
}

@test "with -n each task is an MPI job, on cores of its own" {
    start sweep pinrun --sweep 1..4 -n 2 --cpus-per-rank 2 "${STAY[@]}"
    running sweep 6
    distinct 12 "$(cpus_of sweep)"
    end sweep
    for library in openmpi4 mpich4; do
        exits 0 pinrun --sweep 1..2 -n 2 "$BUILD/tests/mpi/$library/probe" alltoall
        same "$(uniq -c out | xargs)" "2 alltoall of 2 ranks: 0 wrong"
    done
    exits 17 pinrun --sweep 17..18 -n 2 --log log "$BUILD/tests/mpi/mpich4/probe" abort {}
    same "$(logged .status)" "17 18"
    all_clear
}

@test "each task has GPUs of its own, also as an MPI job" {
    recorded_machine epyc-trento-8gpu-shuffled
    gpus=(sh -c 'echo "$ROCR_VISIBLE_DEVICES"; exec sleep 300')
    start plain pinrun --sweep 1..9 --jobs 2 --gpus-per-rank 2 "${gpus[@]}"
    running plain 2
    start mpi pinrun --sweep 1..9 -n 2 --gpus-per-rank 1 "${gpus[@]}"
    running mpi 4
    distinct 8 "$(cat plain.out mpi.out)"
}

@test "failed tasks do not stop a sweep, and are summed up" {
    exits 3 pinrun --sweep 1..20 sh -c 'echo {}; case {} in 7) exit 3;; 12) kill -SEGV $$;; esac'
    has_lines 20 out
    says err 'task 7 .*status 3' 'task 12 .*signal 11' '2 of 20 tasks failed: 7, 12'
    exits 1 pinrun --sweep 1..20 --fail-fast --jobs 1 sh -c 'echo {}; [ {} != 3 ]'
    has_lines 3 out
    says err '17 left'
}

@test "a sweep names a missing program once, unless each task has its own" {
    exits 127 pinrun --sweep 1..20 ./missing
    one_message err missing
    printf '%s\n' true missing pwd >programs
    exits 127 pinrun --sweep @programs --log log {}
    same "$(logged .status)" "0 127 0"
}

@test "--task-timeout ends one task, and --timeout the sweep" {
    exits 124 pinrun --sweep 1..2 --jobs 1 --task-timeout 100ms --kill-after 100ms --log log \
        sh -c 'trap "" TERM; sleep 300'
    same "$(logged .status)" "124 124"
    exits 124 pinrun --sweep 1..99 --timeout 100ms sleep 300
    all_clear
}

@test "a task that is told to end has not succeeded, though it exits with 0" {
    start sweep pinrun --sweep 1..1 --log log sh -c 'trap "exit 0" TERM; sleep 300 & echo; wait'
    running sweep 1
    end sweep
    same "$(logged .status)" 143
}

@test "--mem-limit ends only the task that passes it" {
    exits 137 pinrun --sweep 0..1 --mem-limit 30M --log log \
        sh -c '[ {} = 0 ] || { head -c 80M /dev/zero; sleep 300; } | tail'
    says err mem-limit
    same "$(logged .status)" "0 137"
}

@test "what a failed task leaves behind is gone before the next starts" {
    exits 3 pinrun --sweep 1..3 --jobs 1 sh -c '[ ! -e left ] || ! kill -0 "$(cat left)" 2>/dev/null || exit
        setsid sleep 300 >/dev/null 2>&1 & echo $! >left; exit 3'
    same "$(grep -c 'status 3$' err) $(grep -c 'ending what task . left running' err)" "3 3"
    no_process_left
}

@test "a task that was sent to a worker early does not wait behind a long one" {
    start sweep pinrun --sweep 1..60 --jobs 2 sh -c '[ {} != 30 ] || exec sleep 300; echo {}'
    running sweep 59
}

@test "if a sweep's worker is killed its task fails, and the rest go on" {
    start sweep pinrun --sweep 1..2 --jobs 1 "${STAY[@]}"
    running sweep 1
    kill -KILL "$(agent_of sweep)"
    running sweep 2
    let_go sweep 2
    finishes 125 sweep
    says sweep.err 'task 1 .*killed' '1 of 2 tasks failed'
    all_clear
}

@test "a terminal shows a sweep's progress, and wipes it for the tasks' lines" {
    mkfifo keys go
    exec 8<>keys
    INPUT=keys start screen env TERM=xterm SHELL=/bin/sh script -qefc \
        "pinrun --sweep 1..3 --jobs 1 sh -c 'case {} in 1) exit 1;; 2) printf open;; 3) cat go; esac'" /dev/null
    eventually says screen.out '2 of 3 done, 1 failed, 1 running, .* about .* left'
    echo result >go
    finishes 1 screen
    says screen.out $'open\r$' $'\r\e\\[Kresult' '1 of 3 tasks failed'
}
