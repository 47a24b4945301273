#!/usr/bin/env bats
# What Pin's help at the start must not change: the transport, and hwloc's answers.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; the helpers set the rest

load helpers
load ../e2e/topology

# slow/transports.bats runs each library with and without these.
@test "over soft-RoCE, no library gets a start-up variable that bears on the card" {
    [[ ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the libraries"
    roce_up
    local name segments=()
    for name in openmpi4 mpich4 mpich5 mvapich intel; do
        segments+=("$BUILD/tests/mpi/$name/probe" : -n 1)
    done
    quietly pinrun --dry-run --json -n 1 "${segments[@]}" "$BUILD/tests/mpi/openmpi5/probe"
    same "$(jq -r '.tuning | keys[]' out | xargs)" 'OMPI_MCA_mtl UCX_MEM_BISTRO_GRACE_DURATION'
    # Of a variable that several segments get, the last one's value is shown.
    same "$(jq -r .tuning.OMPI_MCA_mtl out)" ^psm,psm2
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
