#!/usr/bin/env bats
# What Pin's help at the start must not change: the transport, and hwloc's answers.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; the helpers set the rest

load helpers
load ../e2e/topology
load ../e2e/transports

# picks_alike LIBRARY PATTERN: both jobs run at once, and are ended when they have spoken.
picks_alike() {
    [[ $1 == *4 || ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the libraries"
    roce_up
    ask_for_transports
    echo UCX_UD_VERBS_ETH_DGID_CHECK=n >>ucx.conf # or UCX takes soft-RoCE's packets for strays
    local job=(-hosts "g1,g2" -n 2 "$BUILD/tests/mpi/$1/probe" alltoall) name
    start tuned "${AS_USER[@]}" HOME="$HOME" pinrun "${job[@]}"
    start plain "${AS_USER[@]}" HOME="$HOME" pinrun --no-tuning "${job[@]}"
    for name in tuned plain; do
        eventually says "$name.out" "${3:-^alltoall of 2 ranks}" || fail "$(cat "$name.err")"
    done
    says <(transports_in plain.out plain.err) "$2"
    same "$(transports_in tuned.out tuned.err)" "$(transports_in plain.out plain.err)"
}

@test "over soft-RoCE, Open MPI 4 picks the same transport with and without --no-tuning" {
    picks_alike openmpi4 selected
}

@test "over soft-RoCE, Open MPI 5 picks the same transport with and without --no-tuning" {
    picks_alike openmpi5 selected
}

@test "over soft-RoCE, MPICH 4 picks the same transport with and without --no-tuning" {
    picks_alike mpich4 rxe
}

@test "over soft-RoCE, MPICH 5 picks the same transport with and without --no-tuning" {
    picks_alike mpich5 rxe
}

@test "over soft-RoCE, MVAPICH picks the same transport with and without --no-tuning" {
    picks_alike mvapich rxe
}

# Its psm3 cannot connect over soft-RoCE under any launcher.
@test "over soft-RoCE, Intel MPI picks the same transport with and without --no-tuning" {
    picks_alike intel 'provider: (psm3|verbs)' 'libfabric provider'
}

@test "with the handed topology, hwloc finds the same distances, and follows a rank to a cpuset" {
    local cpuset=/sys/fs/cgroup/narrow
    local enter=(sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$cpuset")
    hold_mpich
    echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control
    mkdir "$cpuset"
    echo 4-7 >"$cpuset/cpuset.cpus"
    echo "$rank" >"$cpuset/cgroup.procs"
    answers_agree /usr/bin "${enter[@]}"
    says out 'latency matrix' '^0x000000f0$'
}
