#!/usr/bin/env bats
# Bad input and failing ranks: one message, the right status, and nothing left behind.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

# refuses PATTERN ARGUMENT...
refuses() {
    exits 125 pinrun "${@:2}" && one_message err "$1" && empty out
}

# last_rank_does COMMAND: a script in which the other ranks stay.
last_rank_does() {
    echo "[ \$PIN_RANK = \$((PIN_SIZE - 1)) ] || exec sleep 300; $1"
}

@test "all three programs have --help and --version" {
    for program in pinrun pind pinctl; do
        quietly $program --help
        says out "$program"
        quietly $program --version
        says out '[0-9]+\.[0-9]+'
    done
}

@test "an unknown or abbreviated option exits 125 and is named" {
    refuses --frobnicate --frobnicate true
    refuses --cpus-per --cpus-per 2 true
}

@test "a malformed value exits 125 and is named" {
    refuses many -n many true
    refuses -n -n 0 true
    refuses 99999999999999999999 -n 99999999999999999999 true
    refuses cpus-per-rank --cpus-per-rank -1 true
    refuses soon --timeout soon true
    refuses 'wait.*fail.*share' --when-full never true
    refuses 3-1 --exclude-cpus 3-1 true
}

@test "a command line without a program exits 125" {
    refuses program -n 2
    refuses program -n 1 true : -n 1
    refuses -n -n
}

@test "a missing program exits 127, with one message for all ranks" {
    exits 127 pinrun -n 4 ./no-such-program
    one_message err no-such-program
    exits 127 pinrun -n 2 sleep 300 : -n 2 no-such-program
    one_message err no-such-program PATH
    all_clear
}

@test "a program that cannot be executed exits 126" {
    touch data
    exits 126 pinrun -n 4 ./data
    one_message err data 'executable|permission'
    exits 126 pinrun ./tmp
    all_clear
}

@test "a script whose interpreter is missing says so" {
    printf '#!/bin/sh\r\necho saved with CRLF\r\n' >script
    chmod +x script
    exits '12[67]' pinrun ./script
    one_message err interpreter
}

@test "control characters in a program's name do not reach the terminal" {
    exits 127 pinrun $'./a\e[2Jb'
    lacks err $'\e'
}

@test "the first failing rank gives the status, and the message names rank, host and cause" {
    exits 42 pinrun -n 3 sh -c "$(last_rank_does 'exit 42')"
    one_message err 'rank 2' "$(status_of .host)" 42
    all_clear
}

@test "a rank killed by signal N gives 128 plus N" {
    ulimit -c 0
    exits 139 pinrun -n 2 sh -c "$(last_rank_does 'kill -SEGV $$')"
    one_message err 'rank 1' 'SEGV|segmentation'
    exits 137 pinrun -n 2 sh -c "$(last_rank_does 'kill -KILL $$')"
    one_message err 'rank 1' KILL
    all_clear
}

@test "when all ranks fail there is still one message" {
    exits 1 pinrun -n 8 false
    one_message err rank
}

@test "after a rank fails the others get TERM, and then KILL" {
    start job pinrun -n 1 "${HOLD[@]}" : -n 1 "$BUILD/tests/programs/listener"
    running job 2
    kill -USR2 "$(pids_of job | head -n 1)"
    finishes 140 job
    says job.out '1 got TERM'
    all_clear
}

@test "a rank that ends well and early does not end a job without MPI" {
    start job pinrun -n 1 sh -c 'echo 0 $$' : -n 1 sh -c 'sleep 1; echo 1 $$'
    finishes 0 job
    has_lines 2 job.out
    empty job.err
}

@test "a finished job's cores are free by the time pinrun returns" {
    for _ in 1 2 3 4 5 6 7 8 9 10; do
        quietly pinrun -n 12 --when-full fail true
    done
}

@test "other launchers' settings let the other ranks go on after a failure" {
    local go_on=(sh -c 'until [ -e go ]; do sleep 0.02; done; echo finished')
    start key pinrun -mca orte_abort_on_non_zero_status 0 sh -c 'exit 3' : "${go_on[@]}"
    start option pinrun --runtime-options error-nonzero-status=false sh -c 'exit 3' : "${go_on[@]}"
    start hydra pinrun -disable-auto-cleanup sh -c 'kill -KILL $$' : "${go_on[@]}"
    for name in key option hydra; do
        eventually says $name.err 'rank 0'
    done
    # By the time that this job has been ended, those would have been too.
    exits 137 pinrun -mca orte_abort_on_non_zero_status 0 sh -c 'kill -KILL $$' : sleep 300
    touch go
    finishes 0 key
    finishes 0 option
    finishes 137 hydra
    same "$(cat key.out option.out hydra.out | xargs)" "finished finished finished"
}
