#!/usr/bin/env bats
# MPI jobs over soft-RoCE, run by an ordinary user.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

connect_hosts() {
    roce_up
    export UCX_UD_VERBS_ETH_DGID_CHECK=n # or UCX takes the packets of soft-RoCE for strays
    export UCX_MEM_EVENTS=no HWLOC_PLUGINS_PATH=/none HWLOC_COMPONENTS=-x86 # slow when emulated
}

# crosses_the_cable LIBRARY [OPTION...]
# Each of two ranks sends the other 1 MiB, which is 1024 packets. Setting up takes a few dozen.
crosses_the_cable() {
    [[ $1 == *4 || ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the libraries"
    connect_hosts
    start job "${AS_USER[@]}" pinrun -hosts g1,g2 -n 2 "${@:2}" \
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
    crosses_the_cable openmpi4 --fabric shm:verbs
}

@test "the messages of Open MPI 5 cross soft-RoCE" {
    crosses_the_cable openmpi5 --fabric shm:verbs
}

@test "the messages of MPICH 4 cross soft-RoCE" {
    crosses_the_cable mpich4 --fabric shm:verbs
}

@test "the messages of MPICH 5 cross soft-RoCE" {
    crosses_the_cable mpich5 --fabric shm:verbs
}

@test "the messages of MVAPICH cross soft-RoCE" {
    crosses_the_cable mvapich --fabric shm:verbs
}

@test "the messages of Intel MPI cross soft-RoCE under I_MPI_FABRICS=shm:ofa" {
    export I_MPI_FABRICS=shm:ofa FI_OFI_RXM_MSG_{T,R}X_SIZE=8 # soft-RoCE has short queues
    crosses_the_cable intel
    finishes 0 job
}

@test "a job that dies of lost packets is told so, with the command that checks its two hosts" {
    connect_hosts
    lose_packets_over 1000
    UCX_RC_TIMEOUT=20ms UCX_RC_RETRY_COUNT=2 exits '[1-9]*' "${AS_USER[@]}" pinrun -hosts g1,g2 \
        -n 2 --fabric shm:verbs "$BUILD/tests/mpi/mpich4/probe" alltoall 262144
    says err 'completion error between g[12] and g[12]' 'retry counter exceeded \(status 12' \
        'MTU of every hop' 'pinrun --check-fabric -hosts (g1,g2|g2,g1)$'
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
