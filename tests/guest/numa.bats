#!/usr/bin/env bats
# Real masks and memory on two NUMA nodes, of CPUs 0-5 and 6-11.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

@test "two jobs have disjoint masks, and each rank memory from its own NUMA node" {
    # shellcheck disable=SC2034 # for hold
    local HOLD=(bash -c 'printf -v data %2097152s; echo "$PIN_RANK $$ $PIN_CPUS"; sleep 300 & wait')
    hold first 4
    hold second 4
    masks=() nodes=()
    while read -r _ rank cpu; do
        same "$(mask_of "$rank")" "$cpu"
        near=$(pages_on $((cpu / 6)) "$rank") far=$(pages_on $((1 - cpu / 6)) "$rank")
        ((near >= 512 && far * 20 < near)) || fail "CPU $cpu: $near pages near, $far far"
        masks+=("$cpu") nodes+=($((cpu / 6)))
    done < <(cat first.out second.out)
    distinct 8 "${masks[@]}"
    same "$(expand "${nodes[@]}" | xargs)" "0 0 0 0 1 1 1 1"
}

@test "where hosts have different cpusets, each uses its own" {
    roce_up # each host has a device
    echo +cpuset >/sys/fs/cgroup/cgroup.subtree_control
    for allowed in g1=0-1 g2=5,9; do
        group=/sys/fs/cgroup/${allowed%=*}
        mkdir "$group"
        echo "${allowed#*=}" >"$group/cpuset.cpus"
        at_login "${allowed%=*}" "echo 0 >$group/cgroup.procs"
    done
    quietly pinrun -hosts g1,g2 -n 4 -ppn 2 sh -c \
        'echo $(hostname) $(grep Cpus_allowed_list /proc/self/status | cut -f2)'
    same "$(sort out | xargs)" "g1 0 g1 1 g2 5 g2 9"
}
