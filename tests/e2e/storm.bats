#!/usr/bin/env bats
# A short kill storm; `make storm` runs the long one.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load helpers

storm() {
    PIN_TEST_BUILD=$BUILD PATIENCE=150 exits "$1" "$ROOT/tests/programs/storm.py" "${@:2}"
}

@test "under random kills no core has two ranks, no spared job fails, and nothing is left" {
    storm 0 --launches 150
    says out '^ *150 launches' ' '{head,agent,rank,pind}'(,|$)' ' [1-9][0-9]* had to wait'
}

@test "the test of random kills notices jobs that share cores" {
    PIN_WHEN_FULL=share storm 1 --launches 150
    says err 'two live ranks on CPU'
}
