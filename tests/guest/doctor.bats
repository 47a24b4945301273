#!/usr/bin/env bats
# doctor and repin with real interrupts, cgroups, verbs ports and two NUMA nodes (CPUs 0-5 and 6-11).
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; the helpers set the rest

load helpers
load ../e2e/doctor

leaves_out_cpu_3() {
    quietly "${AS_USER[@]}" pinrun -n 11 printenv PIN_CPUS &&
        same "$(sort -n out | xargs)" "0 1 2 4 5 6 7 8 9 10 11"
}

@test "a core that serves a card's interrupts is named with the card, is used last, and can be drained" {
    start noise "$ROOT/examples/interrupts" 3 eth1 eth0
    running noise 1
    eventually finds interrupts "${AS_USER[@]}"
    finding_is .cpus 3
    cp out found
    says out 'CPU 3: [0-9]+ % of its time, for eth[01]-[rt]x-0 \(IRQ [0-9]+'
    eventually leaves_out_cpu_3 # pind's first span may lie mostly before the flood
    exits 0 "${AS_USER[@]}" sh -c "$(jq -r '.findings[0].command' found)"
    quietly "${AS_USER[@]}" taskset -c 2-3 pinrun --sweep 1..4 printenv PIN_CPUS
    same "$(xargs <out)" "2 2 2 2"
    end noise
}

# stout NAME CPU: a process that takes 80 MiB on one CPU, and stays busy.
stout() {
    start "$1" taskset -c "$2" dd if=/dev/zero of=/dev/null bs=80M
    eventually says "/proc/${pid[$1]}/status" '^RssAnon:\s+8[0-9]{4} kB'
}

@test "the doctor finds far memory and a quota, and repin goes near the memory in the cpuset" {
    sysctl -q kernel.numa_balancing=0 # or the kernel would bring the memory over by itself
    group=/sys/fs/cgroup/confined
    echo +cpuset +cpu >/sys/fs/cgroup/cgroup.subtree_control
    mkdir "$group"
    echo 0,9 >"$group/cpuset.cpus"
    stout far 7
    taskset -p -c 0 "${pid[far]}"
    echo "${pid[far]}" >"$group/cgroup.procs"
    echo 10000 100000 >"$group/cpu.max"
    spin other 0
    eventually finds 'stacked quota far-memory'
    says out "migratepages ${pid[far]} 1 0" 'quota of 0.1 CPUs' "$group/cpu.max"

    echo max >"$group/cpu.max"
    echo 0-1,9 >"$group/cpuset.cpus"
    repin 0 "${pid[far]}"
    bound_to 9 "${pid[far]}"
}

@test "the doctor finds a small limit on locked memory, and a port that is down" {
    roce_up
    finds memlock prlimit --memlock=8388608 "${AS_USER[@]}"
    says out 'is 8 MiB'
    ip link set v1 down
    finds 'port port' "${AS_USER[@]}"
    says out 'rxe0:1 is DOWN' 'check the cable'
}

@test "the doctor sees that Yama forbids reading other processes' memory" {
    sysctl -qw kernel.yama.ptrace_scope=2
    exits 1 "${AS_USER[@]}" pinctl doctor
    sysctl -qw kernel.yama.ptrace_scope=1
    says out 'Yama forbids' 'ptrace_scope=0'
    exits '[01]' "${AS_USER[@]}" pinctl doctor
    sysctl -qw kernel.yama.ptrace_scope=0
    lacks out CMA
}
