#!/usr/bin/env bats
# The real machine: masks and memory policy read back from the kernel, and foreign load.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest
# bats file_tags=alone

load helpers

MASK=(sh -c 'echo "$PIN_CPUS $(grep Cpus_allowed_list /proc/self/status | cut -f2)"')
SPIN=(sh -c 'echo "0 $$"; while :; do :; done')

teardown() {
    local status=0
    pin_teardown || status=$?
    if [[ ${cgroup-} ]]; then
        eventually rmdir "$cgroup" || return
    fi
    return "$status"
}

# make_cgroup CONTROLLER FILE_V1 FILE_V2: sets `cgroup` to a new one below the test's own.
make_cgroup() {
    local mount own
    needs_root
    mount=$(findmnt -nfo TARGET -t cgroup -O "$1" || findmnt -nfo TARGET -t cgroup2) || true
    own=$(grep -E ":([^:]*,)?$1(,[^:]*)?:" /proc/self/cgroup || grep ^0:: /proc/self/cgroup)
    [[ $mount ]] || skip "no cgroups are mounted"
    mkdir "$mount${own#*:*:}/${WORK##*/}" || skip "cannot make a cgroup"
    cgroup=$mount${own#*:*:}/${WORK##*/}
    [[ -e $cgroup/$2 || -e $cgroup/$3 ]] || skip "cannot use the $1 controller"
}

in_cgroup() {
    exits 0 sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$cgroup" "$@"
}

# occupy CORE: another launcher's busy rank, pinned to the core.
occupy() {
    start foreign "${INSIDE[@]}" taskset -c "$1" "${SPIN[@]}"
    running foreign 1
}

@test "each rank is bound to a core of its own before it starts" {
    real_machine 2
    exits 0 pinrun -n 2 "${MASK[@]}"
    while read -r told bound; do
        same "$bound" "$told"
        printf '%s\n' "${cores[@]}" | grep -qxF "$bound"
    done <out
    same "$(sort -u out | wc -l)" 2
}

@test "two jobs are bound to different cores" {
    real_machine 2
    hold first 1
    hold second 1
    [[ $(mask_of "$(pids_of first)") != "$(mask_of "$(pids_of second)")" ]]
}

@test "what libraries print while the daemon starts does not unpin the job" {
    real_machine
    local noise
    for noise in HWLOC_COMPONENTS_VERBOSE=1 EVENT_SHOW_METHOD=1 LD_PRELOAD=/no/such.so; do
        pinctl shutdown
        exits 0 env "$noise" pinrun sh -c 'echo "$PIN_CPUS"'
        lacks err '^pinrun'
        same "$(grep -cxF "${cores[@]/#/-e}" out)" 1
    done
}

@test "on a pretend machine nothing is bound" {
    quietly pinrun "${MASK[@]}"
    same "$(cat out)" "0 $(mask_of $$)"
}

@test "a job stays inside the mask that it inherited, also when it started the daemon" {
    real_machine 2
    pinctl shutdown
    exits 0 taskset -c "${cores[1]}" pinrun "${MASK[@]}"
    same "$(cat out)" "${cores[1]} ${cores[1]}"
    exits 0 taskset -c "${cores[0]}" pinrun "${MASK[@]}"
    same "$(cat out)" "${cores[0]} ${cores[0]}"
}

@test "when a library has narrowed the caller's mask, the warning names it and the remedy" {
    real_machine 2
    launch=(env OMP_PROC_BIND=true /usr/bin/python3 -c
        'import ctypes, os, sys; ctypes.CDLL("libgomp.so.1"); os.execvp("pinrun", sys.argv)')
    exits 0 "${launch[@]}" -n 2 true
    says err 'inherited' --ignore-inherited-mask
    exits 0 "${launch[@]}" -n 2 --ignore-inherited-mask "${MASK[@]}"
    lacks err inherited
    same "$(sort -u out | wc -l)" 2
}

@test "in a cpuset with one thread of each of two cores, each rank gets one" {
    real_machine 2
    make_cgroup cpuset cpuset.cpus cpuset.cpus
    threads=$(printf '%s\n' "${cores[0]%%[,-]*}" "${cores[1]%%[,-]*}" | sort -n)
    cat "$cgroup/../cpuset.mems" >"$cgroup/cpuset.mems"
    echo "${threads/$'\n'/,}" >"$cgroup/cpuset.cpus"
    in_cgroup pinrun -n 2 "${MASK[@]}"
    empty err
    same "$(cut -d' ' -f2 out | sort -n)" "$threads"
}

@test "under a CPU quota a job runs with one warning that names it, and its ranks yield" {
    real_machine 2
    make_cgroup cpu cpu.cfs_quota_us cpu.max
    if [[ -e $cgroup/cpu.max ]]; then
        echo 100000 100000 >"$cgroup/cpu.max"
    else
        cat "$cgroup/cpu.cfs_period_us" >"$cgroup/cpu.cfs_quota_us"
    fi
    in_cgroup pinrun -n 2 printenv OMPI_MCA_mpi_yield_when_idle
    one_message err quota
    same "$(xargs <out)" "1 1"
}

@test "memory comes from the rank's own NUMA node, and strictly only on request" {
    real_machine
    [[ -e /proc/self/numa_maps ]] || skip "the kernel has no NUMA support"
    policy=(sh -c 'echo $PIN_CPUS; sed -nE "s/^[0-9a-f]+ (.*) stack.*/\1/p" /proc/self/numa_maps')
    exits 0 pinrun "${policy[@]}"
    node=$(status_of ".cores[] | select(.cpus == \"$(head -n 1 out)\").numa")
    says out "^(default|local|prefer( \(many\))?:$node)$"
    exits 0 pinrun -membind "bind:$node" "${policy[@]}"
    says out "^bind:$node$"
    exits 0 pinrun -membind "interleave:$node" "${policy[@]}"
    says out "^interleave:$node$"
}

@test "a job avoids the core of another launcher's busy rank, whichever it is" {
    real_machine 2
    hide_other_load || true # where it can: any other pinned thread might take the second core
    for core in "${cores[@]:0:2}"; do
        occupy "$core"
        rank=$(pids_of foreign)
        exits 0 "${INSIDE[@]}" taskset -c "${cores[0]},${cores[1]}" pinrun "${MASK[@]}"
        lacks out "^$core "
        status_is ".cores[] | select(.cpus == \"$core\") | .state, any(.foreign[]; .pid == $rank)" \
            $'foreign\ntrue'
        "${INSIDE[@]}" kill "$rank"
        finishes 143 foreign
    done
}

@test "a job avoids a rank that Open MPI's mpirun has pinned" {
    real_machine 2
    hide_other_load || true
    start foreign "${INSIDE[@]}" mpirun.openmpi --allow-run-as-root --bind-to core -n 1 "${SPIN[@]}"
    running foreign 1
    rank=$(pids_of foreign)
    taken=$("${INSIDE[@]}" sed -n 's/^Cpus_allowed_list:\s*//p' "/proc/$rank/status")
    exits 0 "${INSIDE[@]}" pinrun "${MASK[@]}"
    lacks out "^$taken "
    "${INSIDE[@]}" kill "$rank"
    finishes '*' foreign
}

@test "with only foreign load in the way a job names it and shares, unless told otherwise" {
    real_machine
    occupy "${cores[0]}"
    there=(taskset -c "${cores[0]}" pinrun)
    exits 0 "${there[@]}" true
    one_message err shar "${pid[foreign]}"
    exits 75 "${there[@]}" --when-full fail true

    start patient "${there[@]}" --when-full wait true
    eventually says patient.err wait
    end foreign
    finishes 0 patient
}

@test "a thread that turns busy among a thousand that sleep takes its core" {
    real_machine
    start pool taskset -c "${cores[0]}" /usr/bin/python3 -c '
import signal, threading
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
def spin():
    signal.sigwait([signal.SIGUSR1])
    while True: pass
threading.stack_size(1 << 18)
for work in 500 * [signal.pause] + [spin] + 500 * [signal.pause]:
    threading.Thread(target=work).start()
print("up", flush=True)
signal.pause()'
    running pool 1
    is_foreign="any(.cores[].foreign[]; .pid == ${pid[pool]})"
    eventually status_is "$is_foreign" false
    kill -USR1 "${pid[pool]}"
    eventually status_is "$is_foreign" true
    exits 75 taskset -c "${cores[0]}" pinrun --when-full fail true
}

@test "an idle pinned process takes no core" {
    real_machine
    start idle taskset -c "${cores[0]}" "${HOLD[@]}"
    running idle 1
    eventually status_is "any(.cores[].foreign[]; .pid == ${pid[idle]})" false
}

@test "launches in two pid namespaces that share the daemon's folder each get their own half" {
    needs_root
    unshare --pid --fork --mount-proc true || skip "cannot make a pid namespace"
    status_is .jobs '[]'
    for name in first second; do
        start $name unshare --pid --fork --mount-proc pinrun -n 6 "${HOLD[@]}"
        running $name 6
    done
    distinct 12 "$(cpus_of first second)"
    status_is '[.jobs[].job] | unique | length' 2
}

@test "a rank with too many busy threads is named, but not one whose helper only waits for a turn" {
    real_machine 2
    start job pinrun -n 2 --bind-to hwthread sh -c 'spin="while :; do :; done"
        [ "$PIN_RANK" = 0 ] && class=--idle || class=--other
        chrt "$class" 0 sh -c "$spin" & eval "$spin"'
    eventually says job.err 'runnable'
    one_message job.err 'rank 1 keeps 2 threads runnable' '--cpus-per-rank 2'
}

@test "a rank that leaves its claim is named" {
    real_machine 2
    start job pinrun --cpu-set "${cores[0]}" taskset -c "${cores[1]}" sleep 300
    eventually one_message job.err "rank 0 \\(sleep\\) has left its claim of CPUs ${cores[0]} for ${cores[1]}"
}
