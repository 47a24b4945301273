#!/usr/bin/env bats
# What Pin's help at the start must not change: the transport, and hwloc's answers.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; the helpers set the rest

load helpers
load ../e2e/topology
load ../e2e/transports

# Over soft-RoCE, Open MPI 5's ofi is picked but then fails, even with --no-tuning. So it is enough
# that it has named its last choice.
has_picked() {
    says <(cat job.out job.err) '^alltoall of .*: 0 wrong|Using self btl'
}

# picks_alike LIBRARY PATTERN [OPTION...]: what it picks matches the pattern.
picks_alike() {
    [[ $1 == *4 || ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the libraries"
    roce_up
    ask_for_transports
    echo UCX_UD_VERBS_ETH_DGID_CHECK=n >>ucx.conf # or UCX takes soft-RoCE's packets for strays
    local tuning
    for tuning in 0 1; do
        start job "${AS_USER[@]}" HOME="$HOME" PIN_TUNING="$tuning" PIN_CONNECT_TIMEOUT="$PATIENCE" \
            pinrun "${@:3}" "$BUILD/tests/mpi/$1/probe" alltoall
        eventually has_picked || fail "$(tail job.err)"
        transports_in job.out job.err >"picked$tuning"
        kill "${pid[job]}" 2>/dev/null || true # MPICH can wait for ever in MPI_Finalize
        finishes '*' job
    done
    says picked0 "$2"
    diff picked0 picked1
}

# Open MPI chooses in MPI_Init, so one rank is enough.
@test "over soft-RoCE, Open MPI 4 picks the same transport with and without --no-tuning" {
    picks_alike openmpi4 'ob1 selected'
}

@test "over soft-RoCE, Open MPI 5 picks the same transport with and without --no-tuning" {
    picks_alike openmpi5 'ofi returned success'
}

@test "over soft-RoCE, MPICH 4 picks the same transport with and without --no-tuning" {
    picks_alike mpich4 rxe -hosts g1,g2 -n 2
}

@test "over soft-RoCE, MPICH 5 picks the same transport with and without --no-tuning" {
    picks_alike mpich5 rxe -hosts g1,g2 -n 2
}

@test "over soft-RoCE, MVAPICH picks the same transport with and without --no-tuning" {
    picks_alike mvapich rxe -hosts g1,g2 -n 2
}

# It cannot be asked: its psm3, which it loads to choose, needs a newer CPU than the guest's.
@test "over soft-RoCE, Intel MPI gets no start-up variable, and so chooses as with --no-tuning" {
    [[ ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the libraries"
    roce_up
    quietly pinrun --dry-run --json "$BUILD/tests/mpi/intel/probe"
    same "$(jq -c .tuning out)" '{}'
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
