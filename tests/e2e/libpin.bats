#!/usr/bin/env bats
# libpin's public interface, called from C.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

# enum pin_status
INVALID=1 FULL=2

setup() {
    pin_setup
    client=$BUILD/tests/programs/client
}

@test "a libpin claim starts the daemon, keeps jobs off its cores, and ends with its process" {
    start holder "$client" claim=8 pause
    running holder 1
    hold job 4
    distinct 12 "$(cat holder.out)" "$(cpus_of job)"
    kill -KILL "${pid[holder]}"
    eventually status_is '.jobs | length' 1
    same "$(pinctl free)" "$(cat holder.out)"
}

@test "cores that libpin has released can be claimed again at once" {
    quietly "$client" release claim=12 release claim=12 release status
    same "$(head -n 2 out | xargs)" "0-11 0-11"
    same "$(tail -n 1 out | jq -c .jobs)" '[]'
}

@test "libpin's status is that of pinctl, and shows the claim" {
    quietly "$client" claim=2 status release
    same "$(tail -n 1 out | jq -r '.jobs[].cpus')" "$(head -n 1 out)"
    quietly "$client" status
    same "$(jq -c . out)" "$(status_of 'del(.unpinned)')"
}

@test "a libpin claim fails on a full node, or waits if it is asked to" {
    hold big 11
    exits $FULL "$client" claim=2
    start patient "$client" wait=2
    eventually status_is '[.waiting[].cores]' '[2]'
    kill_daemon
    end big
    finishes 0 patient
    distinct 2 "$(cat patient.out)"
}

@test "a libpin claim that can never be met is refused, even with PIN_WAIT" {
    exits $INVALID "$client" claim=0
    exits "[$INVALID$FULL]" "$client" wait=13
    says err 12
}

@test "a libpin claim waits for other jobs, but not for its own process" {
    exits $FULL "$client" claim=8 wait=5
    says err 'holds itself'
    exits $FULL "$client" claim=6 claim=6 wait=1
    hold other 4
    start patient "$client" claim=8 wait=4
    eventually status_is '[.waiting[].cores]' '[4]'
    end other
    finishes 0 patient
    distinct 12 "$(xargs <patient.out)"
}

# bats test_tags=alone
@test "binding with libpin narrows the kernel's mask, and releasing restores it" {
    real_machine 2
    quietly "$client" wait=1 mask bind mask release mask
    mapfile -t lines <out
    same "${lines[*]:1}" "$(mask_of $$) ${lines[0]} $(mask_of $$)"
}

@test "a libpin claim inside a rank comes from that rank's cores" {
    hold other 6
    quietly pinrun --cpus-per-rank 2 sh -c 'echo $PIN_CPUS; "$0" claim=2' "$client"
    same "$(uniq out | wc -l)" 1
}
