#!/usr/bin/env bats
# What ranks leave running on other hosts shares the fate of the whole job.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

# The rank on n2 leaves a process, and ends. The rank on n3 then exits with the status given.
leave_and_exit() {
    exits "$1" pinrun -host n2 flock -o lock sh -c 'sleep 300 >/dev/null 2>&1 & touch left' : \
        -host n3 sh -c 'until [ -e left ]; do sleep 0.02; done; flock lock true; exit "$0"' "$1"
}

@test "a leftover on another host lives on, without the claim, once the job has succeeded" {
    leave_and_exit 0
    status_on n2 .jobs '[]'
    eventually no_launcher_left
    find_leftovers
    same "$(ps -o comm= "${leftovers[@]}")" sleep
}

@test "a failure on one host ends the leftovers of a host that had finished" {
    leave_and_exit 3
    says err 'ending what the ranks left running on n2'
    clear_on n2 n3
}
