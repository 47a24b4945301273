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
@test "a sweep names a core that the kernel says spent its time on interrupts" {
    isolate
    start sweep "${INSIDE[@]}" pinrun --sweep 1..2 bash -c 'echo "$PIN_CPUS"
        until [[ -e go ]] && ((SECONDS > 2)); do :; done'
    running sweep 2
    # This copy is the namespace's /proc/stat, where the machine's other load does not show.
    awk -v cpu="cpu${second%%[,-]*}" '$1 == cpu { $8 += 100000 } { print }' stat >later
    cat later >stat
    touch go
    finishes 0 sweep
    one_message sweep.err "tasks ran slowly on CPUs? $second of .*other work or interrupts took [0-9]+ %"
}
