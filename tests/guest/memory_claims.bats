#!/usr/bin/env bats
# Claims of memory against the guest's real 4 GiB, on two NUMA nodes of CPUs 0-5 and 6-11.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

ROUNDS=${PIN_TEST_ROUNDS:-2}
HOARD=$BUILD/tests/programs/hoard
GROUP=/sys/fs/cgroup/limited
IN_GROUP=(sh -c 'echo 0 >"$0/cgroup.procs" && exec "$@"' "$GROUP")

teardown() {
    rm -f /dev/shm/filler
    pin_teardown
    [[ ! -d $GROUP ]] || eventually rmdir "$GROUP"
}

limit_group() {
    echo +memory >/sys/fs/cgroup/cgroup.subtree_control
    mkdir "$GROUP"
    echo "$1" >"$GROUP/memory.max"
}

serve_all_users() {
    start daemon pind --system
    eventually test -S "$PIND_DIR/socket"
}

mebibytes() {
    awk -v key="$1:" '$1 == key { print int($2 / 1024) }' /proc/meminfo
}

# outgrow PATTERN PREFIX...: the neighbour is the process that the kernel would choose to kill.
outgrow() {
    local size=$(($(mebibytes MemTotal) * 60 / 100)) round rank
    start neighbour "${@:2}" pinctl run --mem ${size}M -- "$HOARD" take=$((size * 88 / 100)) say await=over
    running neighbour 1
    for ((round = 0; round < ROUNDS; round++)); do
        rank=$((round % 3))
        exits 137 "${@:2}" pinrun -n 3 --mem-per-rank 40M sh -c \
            '[ $PIN_RANK != $1 ] || exec "$0" take=2000 take=2000; exec "$0" take=15 pause' "$HOARD" $rank
        says err "^pinrun: rank $rank .*passed the job's claim of 120 MiB of memory on that host$1"
        alive "$(pids_of neighbour)"
    done
    start next "${@:2}" pinctl run --mem ${size}M -- "$HOARD" say
    eventually says next.err "needs .* of memory.* in the way: job [^ ]*\.${pid[neighbour]} "
    empty next.out
    touch over
    finishes 0 neighbour
    finishes 0 next
}

@test "under the system daemon, a job that outgrows its claim ends alone, and two of 60 % take turns" {
    serve_all_users
    outgrow '' "${AS_USER[@]}"
}

@test "without it, a job that outgrows its claim ends alone, and two of 60 % take turns" {
    outgrow ': it holds'
}

@test "the kernel holds a job to its claim while the agent cannot, whatever its script hides" {
    serve_all_users
    for ending in 'exit $status' 'exit 0' 'sleep 300'; do
        start job "${AS_USER[@]}" pinrun --mem-per-rank 50M -n 1 "$HOARD" say pause : \
            -n 1 sh -c '"$0" take=30 say await=go take=500; status=$?; touch killed; '"$ending" "$HOARD"
        running job 2
        agent=$(agent_of job)
        kill -STOP "$agent"
        touch go
        eventually test -e killed
        kill -CONT "$agent"
        finishes 137 job
        says job.err "rank 1 .*claim of 100 MiB .*which the kernel enforces"
        rm go killed
    done
}

@test "a claim fits into its cgroup's limit beside real use, which does not count twice" {
    limit_group 400M
    try() {
        exits "$1" "${IN_GROUP[@]}" pinctl run --when-full fail --mem "$2" -- true
    }
    try 125 401M
    one_message err "never fit into its cgroup's 400 MiB"
    try 0 400M
    start claimed "${IN_GROUP[@]}" pinctl run --mem 150M -- "$HOARD" take=120 fork=2 say pause
    running claimed 1
    "${IN_GROUP[@]}" sh -c 'cat /usr/lib/x86_64-linux-gnu/* 2>/dev/null | head -c 80M | cksum'
    try 0 220M
    try 75 260M
    quietly pinctl run --when-full fail --mem 1G -- true

    "${IN_GROUP[@]}" fallocate -l 100M /dev/shm/filler
    try 75 220M
    says err /dev/shm
    rm /dev/shm/filler
    start unclaimed "${IN_GROUP[@]}" "$HOARD" take=100 say pause
    running unclaimed 1
    start waiter "${IN_GROUP[@]}" pinctl run --mem 220M -- true
    eventually says waiter.err "without a claim, of which hoard \(pid ${pid[unclaimed]}, root\)"
    end unclaimed
    finishes 0 waiter
}

@test "a job without a claim is warned before its cgroup's memory runs out" {
    limit_group 100M
    start job "${IN_GROUP[@]}" pinrun "$HOARD" leak=90 await=warned leak=100
    eventually says job.err "running out: .* of its cgroup's limit of 100 MiB is left; rank 0"
    touch warned
    finishes 137 job
}

@test "a claim avoids the NUMA node that another program has filled, and jobs hear that the host is full" {
    start filler taskset -c 0 "$HOARD" take=1500 say pause
    running filler 1
    hold job 4 --mem-per-rank 400M --map-by core
    same "$(cpus_of job | awk '$1 < 6' | wc -l)" 0
    start more "$HOARD" take=$(($(mebibytes MemAvailable) - 130)) pause
    eventually says job.err "running out: .* of the host's .* is left"
}

@test "swap is no room for a claim, and no way round one" {
    echo 2G >/sys/block/zram0/disksize
    PATH=$PATH:/usr/sbin
    mkswap -q /dev/zram0
    swapon /dev/zram0
    limit_group max
    exits 125 pinctl run --mem 4500M -- true
    start job "${IN_GROUP[@]}" pinctl run --mem 100M -- "$HOARD" take=70 say await=go take=70 pause
    running job 1
    echo 100M >"$GROUP/memory.reclaim" || true # it fails if it finds less
    says "/proc/$(pids_of job)/status" '^VmSwap:\s+[5-7][0-9]{4} kB'
    touch go
    finishes 137 job
    says job.err "claim of 100 MiB"
    swapoff /dev/zram0
}

@test "the rank that fills the claim with files is named, though the kernel kills another" {
    serve_all_users
    start job "${AS_USER[@]}" pinrun --mem-per-rank 40M -n 1 "$HOARD" take=20 say pause : \
        -n 1 sh -c 'echo up; until test -e go; do sleep 0.1; done
            head -c 100M /dev/zero >"/dev/shm/${PWD##*/}"; touch killed; exec sleep 300'
    running job 2
    eventually status_is '.jobs[0].ranks[1].pid > 0' true
    agent=$(agent_of job)
    kill -STOP "$agent"
    touch go
    eventually gone "$(pids_of job | head -n 1)"
    kill -CONT "$agent"
    finishes 137 job
    rm "/dev/shm/${PWD##*/}"
    says job.err 'rank 1 .*claim of 80 MiB.*mostly in /dev/shm'
}

@test "the rank that fills the claim with files is named, though the kernel kills it as well" {
    serve_all_users
    start job "${AS_USER[@]}" pinrun --mem-per-rank 40M -n 1 "$HOARD" take=20 say pause : \
        -n 1 sh -c 'echo 1 $$; until test -e go; do sleep 0.1; done
            exec head -c 100M /dev/zero >"/dev/shm/${PWD##*/}"'
    running job 2
    eventually status_is '.jobs[0].ranks[1].pid > 0' true
    agent=$(agent_of job)
    writer=$(status_of '.jobs[0].ranks[1].pid')
    kill -STOP "$agent"
    touch go
    eventually gone "$writer"
    kill -CONT "$agent"
    finishes 137 job
    rm "/dev/shm/${PWD##*/}"
    says job.err 'rank 1 .*claim of 80 MiB.*mostly in /dev/shm'
}
