#!/usr/bin/env bats
# Programs that never ask Pin, as status, top, metrics, doctor and --report show them.
# shellcheck disable=SC2016,SC2154 # programs expand their own variables; the helpers set the rest
# bats file_tags=alone

load helpers
load doctor
load tmux

# Enough busy processes to fill any machine twice, whose share no favour cuts down.
# shellcheck disable=SC2034 # isolate uses it
DAEMON_OPTIONS=(--no-favour)
mapfile -t CROWD < <(seq -f 'busy%g' $((2 * $(nproc))))

teardown() {
    leave_isolation
}

# Takes so many MiB more ten times a second, and never gives any back.
LEAK='import os, sys, time
print(0, os.getpid(), flush=True)
kept = []
while len(kept) < 600:
    kept.append(b"x" * (int(sys.argv[1]) << 20))
    time.sleep(0.1)'

# neighbour NAME [PREFIX...]: an unpinned busy process in a login of its own.
neighbour() {
    start "$1" "${INSIDE[@]}" "${@:2}" "${SPIN[@]}"
    running "$1" 1
}

# status_inside_is FILTER EXPECTED
status_inside_is() {
    quietly "${INSIDE[@]}" "${ANA[@]}" pinctl status --json && same "$(jq -cr "$1" out)" "$2"
}

# prints COMMAND PATTERN...
prints() {
    quietly "${INSIDE[@]}" pinctl "$1" && says out "${@:2}"
}

@test "status, metrics and top show unpinned load with its user, but no job and no pinned process" {
    isolate
    status_inside_is .unpinned '[]'
    start job "${INSIDE[@]}" pinctl run --cores 2 -- sh -c '"$@" & wait' - "${SPIN[@]}"
    running job 1
    spin pinned "$first"
    ln -s "$(command -v sh)" $'\e[2J"\xff\n'
    start busy "${INSIDE[@]}" "${BO[@]}" $'./\e[2J"\xff\n' "${SPIN[@]:1}"
    running busy 1
    eventually status_inside_is '.unpinned[] | [.pid, .user, .command, .percent > 0]' \
        "[$(pids_of busy),\"54322\",\"?[2J\\\"??\",true]"
    eventually prints status 'Unpinned load: [0-9.]+ CPUs' "^~ +pid $(pids_of busy) +54322 +[0-9]+ +\?\[2J"
    eventually prints metrics '^pin_unpinned_cpus (0\.[0-9]|1)' '^pin_user_unpinned_cpus\{user="54322"\} '
    open_terminal 100 30 "${INSIDE[@]}" pinctl top --interval 0.1
    shows "^~ +pid $(pids_of busy) +54322 "
    term kill-server
}

@test "without root, the doctor is silent on a full node, and then names another user's unpinned processes" {
    isolate
    start job "${INSIDE[@]}" "${ANA[@]}" pinrun -n 2 "${SPIN[@]}"
    running job 2
    finds '' "${ANA[@]}"
    for name in "${CROWD[@]}"; do
        neighbour "$name" "${BO[@]}"
    done
    eventually finds unpinned "${ANA[@]}"
    finding_is '[.processes[] | "\(.pid) \(.command) \(.user)"] | sort[]' \
        "$(pids_of "${CROWD[@]}" | sed 's/$/ sh 54322/' | LC_ALL=C sort)"
    finding_is '.evidence[0] | test("user 54321, rank [01] of job .* loses [0-9]+ %")' true
}

@test "the doctor blames a build's short-lived programs on the process that runs them" {
    isolate
    rank foreign "$first"
    printf '%%:\n\t@while sh -c "for i in \\$$(seq 3000); do :; done"; do :; done\n' >Makefile
    start build "${INSIDE[@]}" "${BO[@]}" make -j -o Makefile "${CROWD[@]}"
    eventually finds unpinned
    finding_is '.evidence | any(test("user 54322.*with the programs that it runs"))' true
    finding_is '.command | test("^taskset -a -p -c '"$second"' ")' true
}

@test "the doctor is silent about unpinned load beside a job that sleeps" {
    isolate
    start job "${INSIDE[@]}" pinrun -n 2 "${HOLD[@]}"
    running job 2
    neighbour busy
    finds ''
}

@test "the doctor names a process whose memory keeps growing, but not one that frees it or stops" {
    isolate
    start churns "${INSIDE[@]}" /usr/bin/python3 -c 'import random, time
while True:
    kept = b"x" * random.randrange(64 << 20)
    time.sleep(0.05)'
    start stops "${INSIDE[@]}" /usr/bin/python3 -c \
        'import time; kept = b"x" * (50 << 20); time.sleep(300)'
    start leaks "${INSIDE[@]}" "${BO[@]}" /usr/bin/python3 -c "$LEAK" 2
    running leaks 1
    eventually finds growing "${ANA[@]}"
    finding_is '[.processes[] | .pid, .user]' "[$(pids_of leaks),\"54322\"]"
    finding_is '.summary | test("runs out in [0-9]+ (second|minute|hour)s$")' true
    finding_is '.evidence[0] | test("grows by [0-9.]+ MiB a second")' true
}

@test "the report names the processes that ran while a rank waited, and their user" {
    isolate
    local cpu=${first%%[,-]*}
    for name in a b c d; do
        spin "$name" "$cpu" "${BO[@]}"
    done
    install -m 666 /dev/null report.json
    exits 0 "${INSIDE[@]}" "${ANA[@]}" pinrun --cpu-list "$cpu" --when-full share \
        --report=report.json bash -c 'until read -r _ waited _ </proc/$$/schedstat &&
            ((waited > 1500000000)); do :; done'
    same "$(jq -c '.ranks[0].taken_by[0] | [.command, .user, (.pids | sort)]' report.json)" \
        "[\"sh\",\"54322\",[$(pids_of a b c d | paste -sd,)]]"
    jq -r '.remarks[].text' report.json >remarks
    says remarks "waited .* In its place ran sh \\(user 54322, pids [0-9, ]+\\) for [0-9.]+ s"
}
