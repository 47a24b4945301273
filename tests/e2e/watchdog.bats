#!/usr/bin/env bats
# The parent of a remote agent. The remote shell here is a script that stays on this machine.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

setup() {
    pin_setup
    printf '#!/bin/sh\necho $$ >watchdog; exec sh -c "$2"\n' | install /dev/stdin rsh
    export PIN_RSH=$WORK/rsh
}

@test "processes that a remote sweep's tasks leave behind do not stay as zombies" {
    quietly pinrun -hosts elsewhere --jobs 1 --sweep 1..4 sh -c '
        if [ "$1" != 4 ]; then sleep 0.1 >/dev/null 2>&1 & exit; fi
        sleep 1; ps -o stat= --ppid "$(cat watchdog)"' sh {}
    says out '^S'
    lacks out '^Z'
}

@test "a daemon that a remote agent started outlives that agent" {
    start job pinrun -hosts elsewhere "${HOLD[@]}"
    running job 1
    local daemon
    daemon=$(pgrep -x -P "$(<watchdog)" pind)
    kill -KILL "$(pgrep -x -P "$(<watchdog)" pinrun)"
    finishes 125 job
    kill -0 "$daemon"
}
