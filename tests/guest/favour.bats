#!/usr/bin/env bats
# The favour and the limit of claimed memory on cgroup v2, in a tree like that of a login.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # inner shells expand their own variables; helpers.bash sets the rest

load helpers
load ../e2e/favour

TOP=/sys/fs/cgroup
USERS=$TOP/users USER=$TOP/users/tester SESSION=$TOP/users/tester/session
IN_SESSION=("${IN_CGROUP[@]}" "$SESSION" "${AS_USER[@]}")

log_in() {
    mkdir -p "$SESSION"
    echo '+cpu +cpuset +memory +pids' | tee {"$TOP","$USERS","$USER"}/cgroup.subtree_control >/dev/null
}

teardown() {
    pin_teardown
    eventually find "$TOP" -depth -type d -path "$USERS*" -delete
    eventually has_no_cgroup
}

has_no_cgroup() {
    same "$(find "$TOP" -name 'pin-*')" ""
}

# session_job [OPTION...]: sets `rank`.
session_job() {
    start job "${IN_SESSION[@]}" pinrun -n 1 "$@" "${HOLD[@]}"
    running job 1
    rank=$(pids_of job)
}

is_under() {
    favoured "$rank" && same "$(dirname "$(cgroup_of "$rank")")" "$1"
}

may_have_tasks() {
    says "$(cgroup_of "$rank")/pids.max" "$1"
}

# Like systemd, it is repeated until the session is empty: pind may be sending a rank back there.
log_out() {
    echo 1 >"$SESSION/cgroup.kill" && rmdir "$SESSION"
}

@test "a favoured rank keeps its mask, and stays under each limit that is put on its user" {
    log_in
    serve
    session_job
    eventually is_under "$TOP"
    eventually weighs "$rank" '== 10000'
    for limit in 'cpu.max 50000 max' 'memory.max 1G max' 'pids.max 100 max' 'cpu.weight 10 100'; do
        read -r file value none <<<"$limit"
        echo "$value" >"$USER/$file"
        eventually is_under "$USER"
        echo "$none" >"$USER/$file"
        eventually is_under "$TOP"
    done
    echo 1G >"$SESSION/memory.high"
    eventually in_cgroup "$SESSION" "$rank"
    echo max >"$SESSION/memory.high"
    echo 0-11 >"$USERS/cpuset.cpus"
    eventually is_under "$USERS"
    note_says 'only within /users, which is limited by cpuset.cpus'
    same "$(mask_of "$rank")" "$(cpus_of job)"
}

@test "systemd's usual limit on tasks follows a favoured rank, whose session's end kills all of it" {
    log_in
    echo 10000 >"$USER/pids.max"
    serve
    start job "${IN_SESSION[@]}" pinrun -n 1 sh -c 'setsid sleep 300 & echo "0 $!"; wait'
    running job 1
    rank=$(pids_of job)
    eventually is_under "$TOP"
    eventually may_have_tasks '^99[0-9][0-9]$'
    eventually log_out
    eventually gone "$rank"
}

@test "a rank stays in a batch system's cgroup, even one without limits" {
    log_in
    mkdir -p "$USERS/slurmstepd.scope/job_7"
    serve
    start job "${IN_CGROUP[@]}" "$USERS/slurmstepd.scope/job_7" "${AS_USER[@]}" pinrun -n 1 "${HOLD[@]}"
    running job 1
    eventually note_says "batch job's cgroup"
    in_cgroup "$USERS/slurmstepd.scope/job_7" "$(pids_of job)"
}

@test "without root, a job comes first within a delegated cgroup" {
    log_in
    chown -R pin-tester "$SESSION" "$USER"/{.,cgroup.procs,cgroup.subtree_control}
    session_job
    eventually is_under "$USER"
    exits 0 "${AS_USER[@]}" pinctl status --json
    same "$(jq -c '[.daemon.favour, .jobs[].favoured]' out)" '["delegated",true]'
    "${AS_USER[@]}" pinctl shutdown
    eventually in_cgroup "$SESSION" "$rank"
}

@test "claimed memory is limited before a rank's program runs, without swap, and under the user's limit" {
    log_in
    serve
    look='cd /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup) && echo ${PWD%/*} $(cat memory.max memory.swap.max)'
    quietly "${IN_SESSION[@]}" pinrun -n 2 --mem-per-rank 64M sh -c "$look"
    same "$(uniq out)" "$TOP $((128 << 20)) 0"
    echo 1G >"$USER/memory.max"
    quietly "${IN_SESSION[@]}" pinrun -n 1 --mem-per-rank 64M sh -c "$look"
    same "$(<out)" "$USER $((64 << 20)) 0"
}

@test "a job with a claim of memory keeps its cgroup, but not its weight, when its rank leaves its cores" {
    log_in
    serve
    session_job --mem-per-rank 64M
    eventually weighs "$rank" '== 10000'
    cgroup=$(cgroup_of "$rank")
    taskset -pc 0-11 "$rank"
    eventually weighs "$rank" '== 8' # one CPU of twelve
    in_cgroup "$cgroup" "$rank"
    status_is '.jobs[] | [.favoured, .memory_enforced]' '[false,true]'
}
