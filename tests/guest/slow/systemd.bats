#!/usr/bin/env bats
# The units under a real systemd, which is the first process of a container.
# shellcheck disable=SC2016,SC2154 # the container's shell expands its own; helpers.bash sets the rest

load ../helpers
load ../../e2e/favour

# None of the machine's own units is read. /proc hides other users' processes, even from root's group.
boot() {
    local unit container=/sys/fs/cgroup/container
    mkdir -p units/pind.service.d "$container"
    ln -s "$BUILD" "a prefix"
    for unit in pind pin-jobs; do
        sed "s|@PREFIX@|$WORK/a prefix|" "$ROOT/daemon/hooks/$unit.service.in" >"units/$unit.service"
    done
    echo '[Unit]' | tee units/{sysinit,basic,default}.target >/dev/null
    printf '[Service]\nStandardError=append:%s\n' "$WORK/pind.err" >units/pind.service.d/log.conf
    echo '+cpuset +cpu +memory +pids' >/sys/fs/cgroup/cgroup.subtree_control
    unset PIND_DIR
    start systemd unshare --pid --fork --kill-child "${IN_CGROUP[@]}" "$container" \
        unshare --cgroup --mount --uts sh -c '
        mount -t proc -o hidepid=2,gid=61999 proc /proc &&
        for folder in /run /var/lib /etc/default; do mount -t tmpfs -o mode=755 new $folder; done &&
        umount /sys/fs/cgroup && mount -t cgroup2 cgroup2 /sys/fs/cgroup &&
        container=pin SYSTEMD_UNIT_PATH=$PWD/units SYSTEMD_GENERATOR_PATH=/nonexistent \
            exec /lib/systemd/systemd --log-target=kmsg'
    eventually test -d "$container/init.scope"
    init=$(pgrep -P "${pid[systemd]}")
    NODE=("${IN_CGROUP[@]}" "$container/init.scope" nsenter --all --target "$init" --wd)
    eventually "${NODE[@]}" systemctl is-system-running
}

node_status_is() {
    same "$("${NODE[@]}" pinctl status --json | jq -cr "$1")" "$2"
}

serves() {
    eventually "${NODE[@]}" test -S /run/pin/socket
    eventually node_status_is .daemon.enforcement "$1"
}

# batch_job NAME: sets `reserved`, and `task` to the outer pid of one that tries to take every CPU.
batch_job() {
    exits 0 "${NODE[@]}" pinctl reserve "$1" --user pin-tester --cores 2
    reserved=$(<out)
    start "$1" "${NODE[@]}" "${AS_USER[@]}" pinctl enter "$1" -- taskset -c 0-11 "${HOLD[@]}"
    running "$1" 1
    task=$(pgrep -P "${pid[$1]}")
}

has_mask() {
    same "$(mask_of "$1")" "$2"
}

teardown() {
    [[ $BATS_TEST_COMPLETED ]] || { dmesg | grep -E 'systemd|pin' && cat pind.err; } || true
    pin_teardown
    eventually find /sys/fs/cgroup -depth -type d -path '/sys/fs/cgroup/container*' -delete
}

@test "the hardened daemon serves users, confines jobs, and is restarted under them" {
    boot
    "${NODE[@]}" systemctl start pind
    serves cgroup
    daemon=$(pgrep --ns "$init" --nslist pid -x pind)
    says "/proc/$daemon/status" '^CapEff:\s0*18810e2$' '^Seccomp:\s2' '^NoNewPrivs:\s1'
    exits 1 touch "/proc/$daemon/root/etc/new"
    says err 'read-only'

    batch_job 1.n
    has_mask "$task" "$reserved"
    start user "${NODE[@]}" "${AS_USER[@]}" pinrun -n 2 "${HOLD[@]}"
    running user 2
    quietly "${NODE[@]}" pinctl drain 11
    held=$("${NODE[@]}" pinctl status --json | jq -c '[.jobs[] | [.user, .cpus]]')
    same "$(jq -c 'map(.[0])' <<<"$held")" '["pin-tester","pin-tester"]'

    "${NODE[@]}" systemctl restart pind
    serves cgroup
    daemon=$("${NODE[@]}" systemctl show --value -p MainPID pind)
    "${NODE[@]}" sh -c 'kill -KILL $0' "$daemon"
    eventually node_status_is ".daemon | .system and .pid != $daemon" true
    node_status_is '[.jobs[] | [.user, .cpus]]' "$held"
    says "/proc/$init/root/var/lib/pin/drains.json" '"11"'
    has_mask "$task" "$reserved"
    quietly "${NODE[@]}" pinctl release 1.n
    eventually gone "$task"

    # Without a cgroup to use, it moves another user's threads itself.
    echo 'PIND_OPTIONS="--cgroup /nonexistent"' >"/proc/$init/root/etc/default/pind"
    "${NODE[@]}" systemctl restart pind
    serves affinity
    batch_job 2.n
    eventually has_mask "$task" "$reserved"
    empty user.err
}

@test "the hardened daemon removes the files of a user's job whose cgroup is killed" {
    boot
    "${NODE[@]}" systemctl start pind
    serves cgroup
    "${NODE[@]}" systemd-run --unit job "${AS_USER[@]}" "$BUILD/bin/pinrun" -n 1 \
        sh -c 'touch "$$OMPI_FILE_LOCATION/segment"; exec sleep 300'
    eventually compgen -G '/dev/shm/pin-*/segment'
    segment=$(compgen -G '/dev/shm/pin-*/segment')
    "${NODE[@]}" systemctl kill --signal STOP job
    "${NODE[@]}" systemctl kill --signal KILL job
    eventually test ! -e "${segment%/*}"
}

# service_job NAME [PROPERTY...]: sets `rank` to the outer pid of a user's rank in that service.
service_job() {
    "${NODE[@]}" systemd-run --unit "$1" "${@:2}" "${AS_USER[@]}" "$BUILD/bin/pinrun" -n 1 \
        sh -c "setsid sleep 3001 & exec sleep 3000"
    eventually pgrep --ns "$init" --nslist pid -xf 'sleep 3000'
    rank=$(pgrep --ns "$init" --nslist pid -xf 'sleep 3000')
}

@test "the hardened daemon favours ranks, but not past a unit's limits or its end, nor its own death" {
    boot
    "${NODE[@]}" systemctl start pind
    serves cgroup
    service_job plain
    eventually favoured "$rank"
    eventually weighs "$rank" '== 10000'
    cgroup=$(cgroup_of "$rank")
    same "${cgroup%/*}" /sys/fs/cgroup/container
    "${NODE[@]}" systemctl daemon-reload
    weighs "$rank" '== 10000'

    "${NODE[@]}" systemctl kill --signal KILL pind
    eventually test ! -e "$cgroup"
    eventually favoured "$rank"
    "${NODE[@]}" systemctl stop pind
    in_cgroup /sys/fs/cgroup/container/system.slice/plain.service "$rank"
    "${NODE[@]}" systemctl start pind
    eventually favoured "$rank"
    child=$(pgrep -P "$rank")
    "${NODE[@]}" systemctl stop plain
    eventually gone "$rank" "$child"

    service_job closed --property DevicePolicy=closed
    eventually node_status_is '.jobs[].favour_note' \
        'it stays in /system.slice/closed.service, which is limited by a BPF program'
    in_cgroup /sys/fs/cgroup/container/system.slice/closed.service "$rank"

    quietly "${NODE[@]}" systemd-run --quiet --scope "${AS_USER[@]}" pinrun -n 1 --mem-per-rank 64M \
        sh -c 'cat "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/memory.max"'
    same "$(<out)" $((64 << 20))
}
