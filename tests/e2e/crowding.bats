#!/usr/bin/env bats
# Jobs that have less CPU time than cores or ranks: under a cgroup's quota, or oversubscribed.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

teardown() {
    pin_teardown && { [[ ! ${cgroup-} ]] || eventually rmdir "$cgroup"; }
}

# Sets QUOTA, the prefix that runs a command with the time of two CPUs, on a pretend machine of 64.
two_of_64() {
    local mount own
    needs_root
    pretend 'package:2 numa:1 core:32 pu:1'
    pinctl status >/dev/null
    mount=$(findmnt -nfo TARGET -t cgroup -O cpu || findmnt -nfo TARGET -t cgroup2) || true
    own=$(grep -E ':([^:]*,)?cpu(,[^:]*)?:' /proc/self/cgroup || grep ^0:: /proc/self/cgroup)
    mkdir "$mount${own#*:*:}/${WORK##*/}" || skip "cannot make a cgroup"
    cgroup=$mount${own#*:*:}/${WORK##*/}
    if [[ -e $cgroup/cpu.max ]]; then
        echo 200000 100000 >"$cgroup/cpu.max"
    else
        echo $((2 * $(<"$cgroup/cpu.cfs_period_us"))) >"$cgroup/cpu.cfs_quota_us"
    fi
    QUOTA=(sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$cgroup")
}

@test "under a CPU quota a job without -n gets as many ranks as the quota has time for" {
    two_of_64
    mpirun=("${QUOTA[@]}" "$BUILD/compat/mpirun")
    quietly "${mpirun[@]}" "$BUILD/tests/mpi/openmpi4/halo" 10
    says out '^CPUs [^|]*\|[^|]*:'
    quietly "${mpirun[@]}" --map-by slot:PE=2 printenv PIN_SIZE
    same "$(<out)" 1
    quietly "${QUOTA[@]}" pinrun --pick-hosts printenv PIN_SIZE
    same "$(xargs <out)" "2 2"
    quietly "${mpirun[@]}" -n 1 printenv OMPI_UNIVERSE_SIZE
    same "$(<out)" 2
    exits 0 "${mpirun[@]}" -n 3 printenv PIN_SIZE
    same "$(xargs <out)" "3 3 3"
}

@test "under a CPU quota a sweep takes as many cores as the quota has time for, unless told" {
    two_of_64
    quietly "${QUOTA[@]}" pinrun --sweep 1..40 sh -c 'sleep 0.02; echo $PIN_CPUS'
    same "$(sort -u out | wc -l)" 2
    quietly "${QUOTA[@]}" pinrun --sweep 1..10 --cpus-per-rank 2 sh -c 'sleep 0.02; echo $PIN_CPUS'
    same "$(sort -u out | wc -l)" 1
    start sweep "${QUOTA[@]}" pinrun --sweep 1..5 --jobs 5 "${HOLD[@]}"
    running sweep 5
}

# sleeps_with LIBRARY RANKS: leaves in `told` whether ranks are told to sleep while they wait.
sleeps_with() {
    local ranks='[.jobs[] | select(.command | endswith("halo")) | .ranks[].pid | select(. > 0)]'
    start job pinrun --when-full share -n "$2" "$BUILD/tests/mpi/$1/halo" 2000000000
    eventually status_is "$ranks | length" "$2"
    grep -cz '^MPIR_CVAR_ENABLE_HEAVY_YIELD=1' "/proc/$(status_of "${ranks}[0]")/environ" >told || true
    end job
}

@test "oversubscribed ranks sleep while they wait only if their MPICH cannot yield" {
    [[ ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the other libraries"
    pretend 'core:2 pu:1'
    sleeps_with mvapich 3
    same "$(<told)" 1
    sleeps_with mpich5 3
    same "$(<told)" 0
}

@test "ranks that share cores only with another job are not told to sleep while they wait" {
    [[ ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the other libraries"
    pretend 'core:2 pu:1'
    hold other -n 2
    sleeps_with mvapich 2
    same "$(<told)" 0
}
