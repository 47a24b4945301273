#!/usr/bin/env bats
# What a sweep says of a core on which its tasks run slowly. The unit tests have the statistics.
# shellcheck disable=SC2016,SC2154 # tasks expand their own variables; helpers.bash sets the rest

load helpers
load doctor

teardown() {
    leave_isolation
}

@test "a sweep names the core on which its tasks take longer, and still succeeds" {
    pretend 'core:4 pu:1'
    exits 0 pinrun --sweep 1..300 sh -c '[ "$PIN_CPUS" = 2 ] && exec sleep 0.3; sleep "0.0$(($0 % 5))"' {}
    one_message err 'warning: tasks ran slowly on CPU 2 of .* times as long.* --exclude-cpus 2$'
}

@test "a sweep whose tasks merely differ names no core" {
    pretend 'core:4 pu:1'
    quietly pinrun --sweep 1..60 sh -c 'sleep "0.$(($0 * $0 * 7 % 31 / 10))"' {}
}

# bats test_tags=alone
@test "a sweep names a core that other work takes from its tasks" {
    isolate
    "${INSIDE[@]}" umount /proc/stat
    start sweep "${INSIDE[@]}" pinrun --sweep 1..2 bash -c 'echo "$PIN_CPUS"
        until [[ -e go ]]; do sleep 0.05; done
        for ((end = SECONDS + 3; SECONDS < end; )); do :; done'
    running sweep 2
    for name in {a..f}; do
        spin "$name" "$second"
    done
    touch go
    finishes 0 sweep
    one_message sweep.err "tasks ran slowly on CPUs? $second of .*other work or interrupts took [0-9]+ %"
}
