#!/usr/bin/env bats
# Holding ranks to their claim of memory, without the system daemon.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

setup() {
    without_sanitizers
    pin_setup
    hoard=$BUILD/tests/programs/hoard
}

teardown() {
    rm -f "/dev/shm/${WORK##*/}"
    pin_teardown
}

@test "the job that passes its claim of memory is warned and ends, and its neighbour goes on" {
    start neighbour pinrun --mem-per-rank 200M "$hoard" take=150 say await=over
    running neighbour 1
    start job pinrun --mem-per-rank 50M -n 1 "$hoard" take=20 say pause : \
        -n 1 "$hoard" leak=74 await=warned leak=100 pause
    eventually says job.err "running out: .* of the job's claim of 100 MiB is left; rank 1 holds"
    touch warned
    finishes 137 job
    says job.err "rank 1 .* passed the job's claim of 100 MiB of memory .* growing by"
    touch over
    finishes 0 neighbour
    empty neighbour.err
}

@test "files in /dev/shm and shared memory count against a claim" {
    exits 137 pinrun --mem-per-rank 20M -n 1 "$hoard" take=10 pause : -n 1 "$hoard" file=60 pause
    says err 'rank 1 .*claim of 40 MiB.*mostly in /dev/shm'
    exits 137 pinctl run --mem 40M -- "$hoard" share=60 pause
    says err 'rank 0 .*claim of 40 MiB'
    exits 137 pinctl run --mem 40M -- sh -c '{ head -c 30M /dev/zero; sleep 1; } >"$1"
        "$0" take=20 pause' "$hoard" "/dev/shm/${WORK##*/}"
    says err 'rank 0 .*claim of 40 MiB'
}

@test "cache, pages in common and an uneven division among the ranks do not end a job" {
    local file=$BUILD/tests/programs/cached.$$ # /tmp may be in memory
    truncate -s 100M "$file"
    start job pinrun --mem-per-rank 25M -n 3 true : \
        -n 1 "$hoard" take=30 share=10 fork=4 "read=$file" leak=30 say pause
    running job 1
    rm "$file"
    end job
    lacks job.err 'claim of'
}

@test "the memory of a rank's forked workers counts against its claim" {
    exits 137 pinctl run --mem 100M -- python3 -c 'import os, time
for _ in range(2):
    os.fork()
hoard = b"x" * (40 << 20)
time.sleep(300)'
    says err 'rank 0 .*claim of 100 MiB'
}

@test "in a sweep, only the task that passes its claim of memory ends" {
    exits 137 pinrun --sweep 1..3 --mem-per-rank 40M --log log \
        sh -c '[ {} != 2 ] || exec "$0" take=80 pause' "$hoard"
    says err 'claim of 40 MiB'
    same "$(jq -sc 'map(select(.task) | [.task, .status]) | sort | map(.[1])' log)" '[0,137,0]'
}

@test "pinctl run takes --mem-limit and --report, beside a claim" {
    exits 137 pinctl run --mem 200M --mem-limit 30M -- "$hoard" take=60 pause
    one_message err 'rank 0 .*--mem-limit of 30 MiB'
    exits 0 pinctl run --cores 2 --report -- true
    says err '^ *rank'
    quietly pinctl run --cores 2 --report=report.json -- true
    same "$(jq '.ranks | length' report.json)" 1
}
