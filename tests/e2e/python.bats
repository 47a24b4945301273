#!/usr/bin/env bats
# PYTHON_CPU_COUNT, by which Python from 3.13 on counts the CPUs of a pinctl run.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load helpers

setup() {
    pin_setup
    [[ ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name a folder with python"
    unset PYTHON_CPU_COUNT PIN_PYTHON_CPU_COUNT
    count=("$PIN_TEST_MPI_ROOT/python/bin/python3" -c 'import os; print(os.cpu_count())')
}

# counts EXPECTED COMMAND...
counts() {
    quietly "${@:2}" "${count[@]}" && same "$(xargs <out)" "$1"
}

@test "Python counts the CPUs that pinctl run has granted, with each thread of a core" {
    pretend 'package:1 core:6 pu:2'
    counts 6 pinctl run --cores 3 --
    PYTHON_CPU_COUNT='' counts 2 pinctl run --cores 1 --
}

@test "launches inside pinctl run count their own CPUs" {
    counts 3 pinctl run --cores 7 -- pinctl run --cores 3 --
    counts '3 3' pinctl run --cores 7 -- pinrun -n 2 --cpus-per-rank 3
}

@test "the user's PYTHON_CPU_COUNT stays, whether set outside pinctl run or inside" {
    PYTHON_CPU_COUNT=9 counts 9 pinctl run --cores 7 -- pinctl run --cores 3 --
    counts 9 pinctl run --cores 7 -- env PYTHON_CPU_COUNT=9 pinctl run --cores 3 --
}
