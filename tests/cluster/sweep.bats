#!/usr/bin/env bats
# pinrun --sweep on several hosts.
# shellcheck disable=SC2016,SC2154 # tasks expand their own variables; helpers.bash sets the rest

load helpers
load ../e2e/sweep

drain_5_everywhere() {
    for name in "$@"; do
        host run "$name" pinctl drain 5
    done
}

@test "a sweep runs 400 tasks once each, on all hosts, none on a drained or a taken core" {
    drain_5_everywhere n1 n2 n3 n4
    # No task gets on until every host has one, however late its agent comes.
    PIN_FANOUT=2 quietly pinrun --sweep 1..400 -hosts n1,n2,n3,n4 --log log sh -c '
        read -r host </proc/sys/kernel/hostname; : >"came.$host"
        for name in n1 n2 n3 n4; do until [ -e "came.$name" ]; do sleep 0.1; done; done
        exec "$@"' sh "${ALONE[@]}"
    each_ran_once 400
    lacks ran ' 5$'
    same "$(logged '[.value, .host, .cpus][]')" "$(sort -n ran | xargs)"
    clear_on n1 n2 n3 n4
}

@test "after a sweep on several hosts is killed, --resume repeats only the running tasks" {
    drain_5_everywhere n2 n3
    survives_a_kill 22 -hosts n2,n3
    lacks ran ' 5$'
    clear_on n2 n3
}

@test "a sweep leaves out full and unknown hosts, and a lost one costs only its running task" {
    hold full 12 -hosts n3
    start sweep pinrun --sweep 1..2 -hosts nowhere,n3,n2:1,n4:1 --log log "${STAY[@]}"
    running sweep 2
    eventually says sweep.err 'warning: .*nowhere'
    host boot n2
    eventually says sweep.err 'task . .* on n2 failed'
    kill -USR1 "${pid[sweep]}"
    finishes 125 sweep
    same "$(jq -rs '.[1:] | sort_by(.host) | map(.host, .status) | join(" ")' log)" "n2 125 n4 0"
}
