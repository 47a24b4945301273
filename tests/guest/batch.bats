#!/usr/bin/env bats
# Batch jobs in real cgroups, started through Torque's hooks as pbs_mom would.
# shellcheck disable=SC2016,SC2154 # jobs expand their own variables; helpers.bash sets the rest

load helpers

TORQUE=$BUILD/hooks/torque

# The daemon gets a cgroup to itself, as from systemd.
system_daemon() {
    subtree=/sys/fs/cgroup/pind-$BATS_TEST_NUMBER
    echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control
    mkdir -p "$subtree" aux mom_priv/jobs
    start pind sh -c 'echo 0 >"$0/cgroup.procs" && exec pind --system' "$subtree"
    eventually test -S "$PIND_DIR/socket"
    status_is .daemon.enforcement cgroup
}

# batch_job NAME SLOTS SCRIPT: the process that runs the prologue then becomes the job's shell.
batch_job() {
    touch "mom_priv/jobs/$1.JB"
    printf 'guest\n%.0s' $(seq "$2") >"aux/$1"
    start "$1" env PBS_HOME="$WORK" PBS_NODENUM=0 sh -c '"$0" "$1" pin-tester && shift && exec "$@"' \
        "$TORQUE/prologue" "$1" "${AS_USER[@]}" sh -c "$3"
}

cpus_reserved() {
    expand "$(status_of ".jobs[] | select(.job == \"$1\").cpus")"
}

@test "two jobs that each use Open MPI's own mpirun, binding on, run on disjoint cores" {
    system_daemon
    echo 'echo "0 $$ $(grep Cpus_allowed_list /proc/$$/status | cut -f2)"; exec sleep 300' >rank
    # Loading plugins that these ranks do not need is slow on emulated CPUs.
    export HWLOC_PLUGINS_PATH=/nonexistent OMPI_MCA_plm=isolated
    for job in 1.n1 2.n1; do
        batch_job $job 2 'mpirun.openmpi --bind-to core --map-by core -n 2 sh rank'
    done
    for job in 1.n1 2.n1; do
        running $job 2
        same "$(cpus_of $job)" "$(cpus_reserved $job)"
    done
    distinct 4 "$(cpus_of 1.n1 2.n1)"
    quietly pinctl status
    says out 'confined by cgroups' '1.n1 +pin-tester .*in a cgroup'
    pinctl shutdown
}

@test "a task cannot widen its mask, and the epilogue kills what its job left, and no more" {
    system_daemon
    for job in 1.n1 2.n1; do
        pinctl reserve $job --user pin-tester --cores 2
        "${AS_USER[@]}" PBS_JOBID=$job PBS_TASKNUM=2 "$TORQUE/job_starter" setsid --fork \
            taskset -c 0-11 sh -c 'echo 0 $$; exec sleep 300' >$job.out 2>$job.err 3>&-
        running $job 1
        same "$(expand "$(mask_of "$(pids_of $job)")")" "$(cpus_reserved $job)"
    done
    quietly "$TORQUE/epilogue" 1.n1 pin-tester
    gone "$(pids_of 1.n1)"
    alive "$(pids_of 2.n1)"
    same "$(find "$subtree" -name 'job-*' | wc -l)" 1
    pinctl shutdown
}

@test "the epilogue kills what its job left on a kernel without cgroup.kill, too" {
    system_daemon
    batch_job 1.n1 2 'setsid sleep 300 & echo 0 $!; echo 1 $$; exec sleep 300'
    running 1.n1 2
    find "$subtree"/job-* -name cgroup.kill -exec mount --bind -o ro /proc/version {} \;
    quietly "$TORQUE/epilogue" 1.n1 pin-tester
    # shellcheck disable=SC2046
    gone $(pids_of 1.n1)
    same "$(find "$subtree" -name 'job-*')" ""
    pinctl shutdown
}

@test "a task stays in the cgroup that its batch system made, and is confined by its mask" {
    system_daemon
    local job=7 cgroup
    for cgroup in torque/7.n1 slurm/uid_61001/job_8/step_0 slurmstepd.scope/sEKNKTV3WPV500/step_0; do
        mkdir -p "/sys/fs/cgroup/$cgroup"
        start $job "${AS_USER[@]}" sh -c 'echo 0 $$; exec sleep 300'
        running $job 1
        pids_of $job >"/sys/fs/cgroup/$cgroup/cgroup.procs"
        pinctl reserve $job --user pin-tester --cores 2
        pinctl enter $job --pid "$(pids_of $job)"
        same "$(<"/proc/$(pids_of $job)/cgroup")" "0::/$cgroup"
        same "$(expand "$(mask_of "$(pids_of $job)")")" "$(cpus_reserved $job)"
        job=$((job + 1))
    done
    pinctl reserve 9 --user pin-tester --cores 1
    eventually grep -qxP "Cpus_allowed_list:\t$(status_of '.jobs[-1].cpus')" "/proc/$(pids_of 9)/status"
    pinctl shutdown
}

has_cpus() {
    same "$(expand "$(mask_of "$1")")" "$(expand "$2")"
}

@test "in a cgroup, a job loses its daemon's mask, and keeps each rank's place when it moves" {
    system_daemon
    pinctl reserve 1 --user pin-tester --cpus 0-3
    start 1 taskset -c 1 "${AS_USER[@]}" pinctl enter 1 -- sh -c 'rank="echo \$0 \$\$; exec sleep 300"
        taskset -c 1 sh -c "$rank" 0 & setsid --fork taskset -c 2-3 sh -c "$rank" 1; echo 2 $$; wait'
    running 1 3
    mapfile -t processes < <(pids_of 1)
    has_cpus "${processes[2]}" 0-3
    pinctl reserve 2 --user 61002 --cpus 4
    start stray "${AS_USER[@]}" taskset -c 4 "${HOLD[@]}"
    running stray 1
    eventually has_cpus "${pid[stray]}" 0-3
    pinctl reserve 1 --user pin-tester --cpus 8-11
    has_cpus "${processes[0]}" 9
    has_cpus "${processes[1]}" 10-11
    has_cpus "${processes[2]}" 8-11
    has_cpus "${pid[stray]}" 8-11
    pinctl release 1
    alive "${pid[stray]}"
    pinctl shutdown
}

@test "a job on a suspended one's cores moves, with its launch's ranks, when the first job ends" {
    system_daemon
    local name ranks
    for name in 1.n1 2.n1; do
        batch_job $name 6 'echo 0 $$; exec sleep 300'
        running $name 1
    done
    first=$(cpus_reserved 1.n1) second=$(cpus_reserved 2.n1)
    kill -STOP "$(pids_of 2.n1)"
    eventually in_state T "$(pids_of 2.n1)"
    batch_job 3.n1 6 'pinrun -n 6 sh -c "echo \$PIN_RANK \$\$; exec sleep 300"'
    running 3.n1 6
    same "$(cpus_reserved 3.n1)" "$second"
    kill -CONT "$(pids_of 2.n1)"
    quietly "$TORQUE/epilogue" 1.n1 pin-tester
    eventually has_cpus "$(agent_of 3.n1)" "$first"
    mapfile -t ranks < <(pids_of 3.n1)
    for name in {0..5}; do
        eventually has_cpus "${ranks[name]}" "$(status_of ".jobs[].ranks[$name].cpus // empty")"
    done
    same "$(expand "$(status_of '.jobs[].ranks[].cpus')")" "$first"
    has_cpus "$(pids_of 2.n1)" "$second"
    pinctl shutdown
}
