# What the tests of doctor and repin share. They run on the real machine, but in a pid namespace, so
# that they see and move only their own processes.
# shellcheck shell=bash
# shellcheck disable=SC2016,SC2034,SC2154 # the test files and helpers.bash share the variables

# shellcheck source=tests/e2e/system.bash
source "${BASH_SOURCE[0]%/*}/system.bash"

SPIN=(sh -c 'echo "0 $$"; while :; do :; done')
DAEMON_OPTIONS=()

# Sets INSIDE, the prefix that runs a command in the namespace, and `first` and `second`, two cores.
isolate() {
    needs_root
    real_machine 2
    first=${cores[0]} second=${cores[1]}
    hide_other_load || skip "cannot make a pid namespace"
    share_programs
    mkdir sys
    export SYSFS_PATH=$WORK/sys
    start daemon "${INSIDE[@]}" pind --system "${DAEMON_OPTIONS[@]}"
    eventually says daemon.err serving
    # The tests are written for two cores.
    local rest
    rest=$(status_of "[.cores[] | select(.state != \"offline\").cpus] - [\"$first\", \"$second\"] | join(\",\")")
    [[ -z $rest ]] || pinctl drain "$rest" >/dev/null
}

# While a system daemon's folder is there, pinctl waits for the daemon to come back.
leave_isolation() {
    [[ -z ${pid[daemon]-} ]] || { pinctl shutdown && rm -r "$PIND_DIR"; }
    pin_teardown
}

# spin NAME CPUS [PREFIX...]: a busy process that is pinned there. pids_of gives its pid inside.
spin() {
    start "$1" "${INSIDE[@]}" "${@:3}" taskset -c "$2" "${SPIN[@]}"
    running "$1" 1
}

# rank NAME CPUS [PREFIX...]: the same, as the child of a launcher.
rank() {
    ln -sf "$(command -v timeout)" bin/orted
    spin "$@" orted 300
}

# bound_to CPUS PID: all of its threads are.
bound_to() {
    same "$("${INSIDE[@]}" sh -c 'grep -h Cpus_allowed_list /proc/$0/task/*/status' "$2" |
        cut -f2 | sort -u)" "$1"
}

# finds KINDS [PREFIX...]: the doctor's findings are of just these kinds, and are left in `out`.
finds() {
    exits "$([[ $1 ]] && echo 1 || echo 0)" "${INSIDE[@]}" "${@:2}" pinctl doctor --json &&
        same "$(jq -r '[.findings[].kind] | join(" ")' out)" "$1"
}

# finding_is FILTER EXPECTED: of the first finding.
finding_is() {
    same "$(jq -cr ".findings[0] | $1" out)" "$2"
}

follow_advice() {
    "${INSIDE[@]}" sh -c "$(jq -r '.findings[0].command' out)"
}

# repin STATUS [ARGUMENT...]
repin() {
    exits "$1" "${INSIDE[@]}" pinctl repin "${@:2}"
}
