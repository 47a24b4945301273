#!/usr/bin/env bats
# What release 0.1 stored, said, read and exported still works; see tests/formats/README.md.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

SAMPLES=$ROOT/tests/formats/0.1
CHECK=(python3 "$ROOT/tests/programs/samples.py")

setup() {
    pin_setup
    pretend "$(<"$SAMPLES/machine")"
}

serve() {
    start daemon pind --system "$@"
    eventually says daemon.err serving
}

# matches same|alike SAMPLE [FILE]
matches() {
    "${CHECK[@]}" "$1" "$SAMPLES/$2" "${3:-out}"
}

# Each stored job gets a process that holds its lifeline, named after its ticket.
lay_out_folder() {
    cp -r --no-preserve=mode "$SAMPLES/folder" "$PIND_DIR"
    chmod 700 "$PIND_DIR"
    for record in "$PIND_DIR"/claims/*.json; do
        mkfifo "${record%.json}.fifo"
        name=job$(jq .ticket "$record")
        start "$name" sh -c 'exec 4<>"$0"; echo; exec sleep 300' "${record%.json}.fifo"
        running "$name" 1
    done
}

# The daemon of release 0.1 is played from these exchanges of messages.jsonl.
old_daemon() {
    install -d -m 700 "$PIND_DIR"
    rm -f "$PIND_DIR/socket"
    start old "${CHECK[@]}" answer "$SAMPLES/messages.jsonl" "$@"
    running old 1
}

@test "an earlier release's jobs, waiters, reservations and drains are taken over unchanged" {
    lay_out_folder
    serve
    lacks daemon.err skipping
    quietly pinctl status --json
    matches same status.json
    status_is '.drains[].reason' 'too hot'
    quietly pinctl status --json --hosts localhost
    matches same hosts.json
    quietly pinctl metrics
    # The names, types and labels of the metrics, and the values that do not vary.
    mapfile -t metrics < <(sed -E '/^pin_.*(seconds|total)/s/ .*/ /; s/"root"/".*"/; s/[{}]/./g' \
        "$SAMPLES/metrics.txt")
    says out "${metrics[@]/#/^}"
}

@test "a stored waiter gets what it asked for, and a stored reservation can be released" {
    lay_out_folder
    serve
    waiter=$(grep -L placement "$PIND_DIR"/claims/*.json)
    end job3
    eventually status_is '.waiting | length' 0
    same "$(jq -r .placement.cpus "$waiter")" 0-5
    jq 'del(.since)' "$SAMPLES/folder/claims/${waiter##*/}" >asked
    "${CHECK[@]}" same asked "$waiter"
    end job2
    end job4
    quietly pinctl release 7.server
    quietly pinctl resume 14
    same "$(pinctl free)" 0-15
}

@test "a record may gain fields, but one that has a later version or requires more is left alone" {
    lay_out_folder
    change() {
        jq -c "$2" "$SAMPLES/folder/${1#"$PIND_DIR"/}" >"$1"
    }
    for record in "$PIND_DIR"/drains.json "$PIND_DIR"/claims/*.{json,kept}; do
        change "$record" '(.. | objects) += {later: [1]}'
    done
    serve
    quietly pinctl status --json
    matches same status.json
    quietly pinctl shutdown
    finishes 0 daemon

    change "$(grep -l '"ticket":3' "$PIND_DIR"/claims/*.json)" '.version = 1000'
    change "$(grep -l '"ticket":4' "$PIND_DIR"/claims/*.json)" '.requires = ["magic"]'
    before=$(cat "$PIND_DIR"/claims/*.json)
    serve
    says daemon.err 'skipping.*version 1000' 'skipping.*magic'
    quietly pinctl shutdown
    finishes 0 daemon
    same "$(cat "$PIND_DIR"/claims/*.json)" "$before"

    change "$PIND_DIR/drains.json" '.version = 1000'
    exits 1 pind --system
    says err 'drains.json.*version 1000'
}

@test "the daemon answers every verb and every rule of placement as earlier releases did" {
    serve
    quietly "${CHECK[@]}" ask "$SAMPLES/placements.jsonl"
    quietly "${CHECK[@]}" ask "$SAMPLES/messages.jsonl"
    finishes 0 daemon
}

@test "the daemon grants GPUs as earlier releases did" {
    recorded_machine epyc-naples-16l3-gpu-ib
    serve
    quietly "${CHECK[@]}" ask "$SAMPLES/gpus.jsonl"
}

@test "pinrun waits, runs and is refused under an earlier release's daemon" {
    old_daemon 11 2 3
    start job pinrun -n 2 --cpus-per-rank 2 --map-by core "${HOLD[@]}"
    running job 2
    same "$(sort job.out | cut -d' ' -f3 | xargs)" '0-3 4-7'
    one_message job.err waiting
    finishes 0 old
    end job

    old_daemon 7
    exits '[1-9]*' pinrun -n 3 --when-full fail true
    one_message err 'needs 3 free cores'
    finishes 0 old
}

@test "pinctl works with an earlier release's daemon" {
    old_daemon 13 5 15 17 8 9
    quietly pinctl status
    says out 7.server waiting
    quietly pinctl reserve 7.server --user 0 --cores 2
    same "$(<out)" 8-11
    quietly pinctl enter 7.server --pid $$
    quietly pinctl release 7.server
    quietly pinctl drain 14 --reason hot
    quietly pinctl resume 14
    finishes 0 old
}

@test "an earlier release's daemon options, and configuration, host and rank files still work" {
    # shellcheck source=/dev/null
    source "$SAMPLES/default-pind"
    # shellcheck disable=SC2086
    serve $PIND_OPTIONS
    quietly pinctl reserve 1.n --user 0 --cores 3
    distinct 3 "$(<out)"

    cp "$SAMPLES"/{config,host,rank}file .
    quietly pinrun --dry-run --json --topology "$PIND_TOPOLOGY" -configfile configfile
    matches same dry-run.json
    same "$(jq -r '.ranks[].host' out | xargs)" 'a a b c08 c09'
    quietly pinrun --dry-run --json --topology "$PIND_TOPOLOGY" -f hostfile -rf rankfile -n 3 true
    matches same dry-run-rankfile.json
    same "$(jq -r '.ranks[].host' out | xargs)" 'a a b'
}

@test "a sweep is resumed from an earlier release's log" {
    install -m 644 "$SAMPLES"/{sweep.log,values} .
    exits 0 pinrun --sweep @values --jobs 1 --log sweep.log --resume -x MODE=fast \
        sh -c 'echo "$0"; test "$0" != "$FAILS"' {}
    same "$(xargs <out)" 'bad last'
    lacks err warning
    sed -n 2p "$SAMPLES/sweep.log" >old
    tail -n 1 sweep.log >new
    "${CHECK[@]}" alike old new
}

@test "a job's report and the doctor's keep the fields of earlier releases" {
    quietly pinrun -n 2 --report=report.json true
    matches alike report.json report.json
    hold job 1
    kill -STOP "${pid[job]}" "$(pids_of job)"
    eventually in_state T "${pid[job]}" "$(pids_of job)"
    SYSFS_PATH=$WORK exits 1 pinctl doctor --json
    jq '.findings |= map(select(.kind == "stopped"))' out >stopped
    matches alike doctor.json stopped
}

@test "a program written against an earlier libpin builds and runs" {
    without_sanitizers
    quietly cc -std=c11 -Wall -Werror -I"$ROOT/libpin/include" "$SAMPLES/libpin.c" -o program \
        "$BUILD/lib/libpin.so.0" -Wl,-rpath,"$BUILD/lib"
    serve
    quietly ./program
    distinct 4 "$(head -n 1 out)"
    same "$(tail -n +2 out | jq -r '.jobs[].cpus')" "$(head -n 1 out)"
}

@test "a lock on byte N of the lock file keeps the daemon off CPU N" {
    serve
    start other python3 -c 'import fcntl, signal, sys
file = open(sys.argv[1])
fcntl.lockf(file, fcntl.LOCK_SH, 4, 2)
print(flush=True)
signal.pause()' "$PIND_DIR/locks"
    running other 1
    same "$(pinctl free)" 0-1,6-15
}

@test "every format's sample has a version, and the manual names each verb and field" {
    cd "$SAMPLES"
    same "$(jq -s 'all(.version > 0)' ./*.json* folder/drains.json folder/claims/*)" true
    same "$(head -n 1 sweep.log | jq .version)" 1
    # The status is in pinctl(1).
    used=$(jq -r 'select(.cores | not) | .verb // empty, (.. | objects | keys[])' ./*.jsonl \
        folder/drains.json folder/claims/* | sort -u)
    named=$(grep -E '^\.(It )?Cm ' "$ROOT/man/pind-formats.5" | tr ' ' '\n')
    same "$(grep -vxF "$named" <<<"$used" | xargs)" ''
}
