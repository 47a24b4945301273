#!/usr/bin/env bats
# Pin's help at the start must not change the transport that a library picks beside a card.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; the helpers set the rest

load ../helpers
load ../../e2e/transports

# Over soft-RoCE, a transport can fail once it is picked, even with --no-tuning. So it is enough that
# the library has named its last choice.
has_picked() {
    says <(cat job.out job.err) '^alltoall of .*: 0 wrong|Using self btl|libfabric provider: '
}

# picks_alike LIBRARY PATTERN [OPTION...]: what it picks matches the pattern.
picks_alike() {
    [[ $1 == *4 || ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the libraries"
    roce_up
    ask_for_transports
    echo UCX_UD_VERBS_ETH_DGID_CHECK=n >>ucx.conf # or UCX takes soft-RoCE's packets for strays
    local tuning quick=("HWLOC_PLUGINS_PATH=/none HWLOC_COMPONENTS=-x86" "") # slow when emulated
    for tuning in 0 1; do
        # shellcheck disable=SC2086 # one word for each variable
        start job "${AS_USER[@]}" HOME="$HOME" PIN_TUNING="$tuning" PIN_CONNECT_TIMEOUT="$PATIENCE" \
            ${quick[tuning]} pinrun "${@:3}" "$BUILD/tests/mpi/$1/probe" alltoall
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

# Its psm3, which it loads to choose, needs a newer CPU than the guest's, and so is hidden.
@test "over soft-RoCE, Intel MPI picks the same transport with and without --no-tuning" {
    export HIDDEN=${PIN_TEST_MPI_ROOT-}/intel/lib/libpsm3-fi.so
    AS_USER=(unshare --mount sh -c 'mount --bind /dev/null "$HIDDEN" && exec "$@"' - "${AS_USER[@]}")
    picks_alike intel 'provider: tcp' # soft-RoCE's queues are too short for its verbs
}
