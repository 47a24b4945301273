#!/usr/bin/env bats
# A short storm; `make storm` runs the long one.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load helpers

# The check for leaks runs in a process of its own, and spins for ever if the storm kills that.
storm() {
    export ASAN_OPTIONS+=:detect_leaks=0
    PIN_TEST_BUILD=$BUILD PATIENCE=150 exits "$1" "$ROOT/tests/programs/storm.py" "${@:2}"
}

@test "under random kills and stops, jobs wait, move, lend and grow, and nothing is given twice or left" {
    storm 0 --launches 320 --hosts 8
    says out '^ *320 launches' ' '{head,agent,rank,pind,GPU,Ctrl-Z}'(,|$)' 'had to wait' \
        'second user' 'moved apart' 'lent and came back' 'grew' 'passed over' 'stalled daemon' \
        ' cancel(,|$)' 'in the history once'
}

@test "the storm notices jobs that share cores" {
    PIN_WHEN_FULL=share storm 1 kills --launches 150
    says err 'two live ranks on CPU|had to stay|shares cores unasked'
}

@test "the storm notices jobs that stay stacked" {
    PIN_MOVE=0 storm 1 moves --launches 0 --patience 3
    says err 'never happened that two stacked jobs moved apart'
}
