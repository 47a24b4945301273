#!/usr/bin/env bats
# MPI jobs over soft-RoCE, run by an ordinary user.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

# Each of two ranks sends the other 1 MiB, which is 1024 packets. Setting up takes a few dozen.
crosses_the_cable() {
    [[ $1 == *4 || ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the libraries"
    roce_up
    export UCX_UD_VERBS_ETH_DGID_CHECK=n # or UCX takes the packets of soft-RoCE for strays
    export UCX_MEM_EVENTS=no HWLOC_PLUGINS_PATH=/none HWLOC_COMPONENTS=-x86 # slow when emulated
    start job "${AS_USER[@]}" pinrun -hosts g1,g2 -n 2 --fabric shm:verbs \
        "$BUILD/tests/mpi/$1/probe" alltoall 262144
    eventually says job.out '^alltoall of 2 ranks' || fail "$(cat job.err)"
    says job.out ': 0 wrong'
    # In MPICH's MPI_Finalize, a rank can wait for ever for a peer that has closed its UCX worker.
    [[ $1 != openmpi* ]] || finishes 0 job
    for device in rxe0 rxe1; do
        (($(packets_sent "$device") >= 1024)) || fail "$device sent $(packets_sent "$device") packets"
    done
}

@test "the messages of Open MPI 4 cross soft-RoCE" {
    crosses_the_cable openmpi4
}

@test "the messages of Open MPI 5 cross soft-RoCE" {
    crosses_the_cable openmpi5
}

@test "the messages of MPICH 4 cross soft-RoCE" {
    crosses_the_cable mpich4
}

@test "the messages of MPICH 5 cross soft-RoCE" {
    crosses_the_cable mpich5
}

@test "the messages of MVAPICH cross soft-RoCE" {
    crosses_the_cable mvapich
}

@test "verbs on a port that is down fail before launch, but a preference only warns" {
    roce_up
    ip link set v1 down
    exits 125 "${AS_USER[@]}" pinrun -hosts g2 --fabric shm:verbs echo ran
    one_message err 'g2.*rxe1:1 is DOWN'
    empty out
    I_MPI_FABRICS=shm:dapl exits 0 "${AS_USER[@]}" pinrun -hosts g2 echo ran
    one_message err 'g2.*rxe1:1 is DOWN'
    says out ran
}
