#!/usr/bin/env bats
# A build without PMIx 4, as on RHEL 8 and 9, and without libdw.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load ../e2e/helpers

@test "built without PMIx, Pin runs a job of MPICH" {
    quietly pinrun -n 2 "$BUILD/tests/mpi/mpich4/probe" alltoall
    says out 'alltoall of 2 ranks: 0 wrong'
}

@test "built without PMIx, Pin refuses a job of Open MPI, and its advice works" {
    exits 125 pinrun -n 2 "$BUILD/tests/mpi/openmpi4/probe"
    one_message err 'built without PMIx 4.*pinctl run.*pin-install'
    lacks out 'rank 0 of 1'
    exits 0 pinctl run --cores 2 mpirun.openmpi --allow-run-as-root --oversubscribe -n 2 \
        "$BUILD/tests/mpi/openmpi4/probe"
    says out 'rank 1 of 2'
}

@test "built without libdw, Pin says so when it is asked for stacks" {
    hold job 1
    exits '*' pinctl stacks "$(status_of '.jobs[0].job')"
    cat out err job.err >all
    says all 'built without libdw.*elfutils-devel'
}
