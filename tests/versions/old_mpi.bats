#!/usr/bin/env bats
# The oldest MPI libraries that the manual names. PREFIXES holds them.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load ../e2e/helpers

# works NAME
works() {
    local prefix=${PREFIXES:?}/$1
    cc -o probe "$ROOT/tests/programs/probe.c" -I"$prefix/include" -L"$prefix/lib" \
        -Wl,-rpath,"$prefix/lib" -lmpi
    exits 0 pinrun -n 3 ./probe alltoall
    says out 'alltoall of 3 ranks: 0 wrong'
    exits 7 pinrun -n 2 ./probe abort
    says err 'rank 1 .*MPI_Abort'
}

@test "a job of Open MPI 3.1 runs, and its MPI_Abort is heard" {
    works openmpi3
}

@test "a job of MPICH 3.3 runs, and its MPI_Abort is heard" {
    works mpich3
}
