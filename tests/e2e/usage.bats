#!/usr/bin/env bats
# pinctl usage: core-hours and GPU-hours, from a user's history and from the system daemon.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load gpus
load history
load moves
load system

SAMPLES=$ROOT/tests/formats/0.2
BURN=(python3 -c 'import time
while time.process_time() < 0.2: pass')

serve() {
    start daemon pind --system
    eventually says daemon.err serving
}

system_daemon() {
    needs_root
    share_programs
    serve
}

# hours_of UID FIELD [OPTION...]
hours_of() {
    pinctl usage --json "${@:3}" | jq "[.users[] | select(.uid == $1) | .$2] | add // 0"
}

# has_at_least AMOUNT UID FIELD [OPTION...]
has_at_least() {
    (($(hours_of "${@:2}") >= $1)) || fail "less than $*:" "$(pinctl usage --json)"
}

# between LEAST MOST NUMBER
between() {
    (($1 <= $3 && $3 <= $2)) || fail "$3 is not between $1 and $2"
}

now() {
    date +%s%3N
}

@test "without the system daemon, usage adds up the user's history, and a nested job once" {
    quietly pinctl run --cores 4 -- pinrun "${BURN[@]}"
    history_is 'map(.nested)' '[false,true]'
    same "$(hours_of $EUID core_ms)" "$(history_of '.[0].core_ms')"
    same "$(hours_of $EUID cpu_ms)" "$(history_of '.[0].cpu_ms')"
    has_at_least 200 $EUID cpu_ms
    same "$(hours_of $EUID core_ms --since 2100-01-01)" 0
    quietly pinctl usage
    says out 'CORE-HOURS HELD +USED +GPU-HOURS HELD +USED' 'from your history'
}

@test "a job that was running at --since counts in part" {
    lay_out_history
    same "$(hours_of $EUID core_ms --since 2026-03-03T00:30:00Z)" 7200000
}

@test "the system daemon counts each user's hours, whatever their history says" {
    system_daemon
    began=$(now)
    quietly "${ANA[@]}" env PIN_HISTORY=off pinctl run --cores 4 -- pinrun "${BURN[@]}"
    eventually status_is .jobs '[]'
    held=$(hours_of 54321 core_ms)
    between 800 $((4 * ($(now) - began))) "$held"
    eventually has_at_least 200 54321 cpu_ms
    between 200 "$((held / 4 + 200))" "$(hours_of 54321 cpu_ms)"

    as bo 2 "${BO[@]}"
    eventually has_at_least 100 54322 core_ms
    same "$(hours_of 54321 core_ms)" "$held"
    same "$(hours_of 54321 core_ms --since 0.001s)" 0
    quietly "${BO[@]}" pinctl usage
    says out '^54321 ' '^54322 ' 'All users on this host'
    lacks out 'python|sleep'
    exits 2 "${ANA[@]}" ls pind/usage
    same "$(hours_of 54321 core_ms --own)" 0
}

@test "what a user reports changes neither the hours held nor another's account" {
    system_daemon
    quietly "${ANA[@]}" pinrun sleep 0.05
    eventually status_is .jobs '[]'
    held=$(hours_of 54321 core_ms)
    quietly "${ANA[@]}" /usr/bin/python3 -c 'import json, socket
for figure in [-5000, 1 << 62] + [1] * 1100:
    with socket.socket(socket.AF_UNIX) as pind:
        pind.connect("pind/socket")
        said = {"version": 1, "verb": "used", "uid": 54322, "core_ms": -9, "cpu_ms": figure}
        pind.sendall(json.dumps(said).encode() + b"\n")
        assert (b"error" in pind.recv(4096)) == (figure != 1)'
    same "$(hours_of 54321 core_ms --since 1h) $(hours_of 54322 cpu_ms)" "$held 0"
    has_at_least 1100 54321 cpu_ms
    between 2 1024 "$(wc -l <pind/usage/54321)"
}

@test "hours held go on through a kill of the system daemon, and outlast its stop" {
    system_daemon
    began=$(now)
    hold job 3
    started=$(now)
    kill_daemon
    eventually running_record_has "${pid[job]}" "$RUN_FIELD >= 1000"
    serve
    ending=$(now)
    end job
    eventually status_is .jobs '[]'
    held=$(hours_of 0 core_ms)
    between $((3 * (ending - started) - 20)) $((3 * ($(now) - began) + 20)) "$held"
    quietly pinctl shutdown
    printf '1 99' >>pind/usage/0
    serve
    same "$(hours_of 0 core_ms)" "$held"
}

@test "cores that a rank grows into count as held, for the daemon and in the history" {
    pretend 'core:4 pu:1'
    system_daemon
    work grower 3 pinrun
    running grower 1
    eventually wide grower 3
    before=$(hours_of 0 core_ms) from=$(now)
    eventually has_at_least $((before + 600)) 0 core_ms
    to=$(now)
    has_at_least $((before + 3 * (to - from) - 20)) 0 core_ms
    end grower
    history_is '.[] | [.cores, .core_ms >= .run_ms + 300]' '[3,true]'
}

@test "a batch job's reservation counts for its user" {
    system_daemon
    quietly pinctl reserve 1.n --user 54321 --cores 6
    eventually has_at_least 60 54321 core_ms
    same "$(hours_of 0 core_ms)" 0
}

@test "GPU-hours are counted as held, and as used by how busy the driver says the cards are" {
    unset {CUDA,ROCR,HIP}_VISIBLE_DEVICES
    nvidia_machine
    system_daemon
    for card in "${CARDS[@]}"; do
        gpu_figures "$card" 1 2 25
    done
    hold job 1 --gpus-per-rank 2
    eventually has_at_least 1 0 gpu_busy_ms
    end job
    lacks job.err 'left running'
    history_is '.[] | [.gpus, (.gpu_ms / .run_ms | round), (.gpu_busy_ms / .gpu_ms * 100 | round)]' \
        '[2,2,25]'
    has_at_least "$(history_of '.[].gpu_ms - 10')" 0 gpu_ms
}

@test "the accounts that release 0.2 stored are read, and usage's JSON keeps every field" {
    install -d -m 700 "$PIND_DIR"/{,claims}
    cp -r --no-preserve=mode "$SAMPLES/usage" "$PIND_DIR"
    serve
    quietly pinctl usage --json --since 2026-03-01T12:30:00Z
    python3 "$ROOT/tests/programs/samples.py" same "$SAMPLES/usage.json" out
    python3 "$ROOT/tests/programs/samples.py" ask "$SAMPLES/usage-messages.jsonl"
}
