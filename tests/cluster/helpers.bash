# What the tests of several hosts share, on top of the helpers for one.
#
# They run on n1 of the rig, in a folder that all hosts see. Each starts with fresh hosts n1 to n4,
# all pretending to have 2x6 cores. The further hosts are only for tests that need many.
# shellcheck disable=SC2016,SC2034 # ranks expand their own variables; the test files use these

# shellcheck source=tests/e2e/helpers.bash
source "${BASH_SOURCE[0]%/*}/../e2e/helpers.bash"

HOSTS=(n1 n2 n3 n4)

# Ranks that print "RANK HOST CPUS", and end or stay.
WHERE=(sh -c 'echo "$PIN_RANK $(hostname) $PIN_CPUS"')
HOLD=(sh -c "${WHERE[2]}; exec sleep 300")

# Runs a command that can stop itself, as only one under a shell with job control can. Its pid goes
# into the file head.pid.
STOPPABLE=(bash -c 'set -m; "$@" & echo $! >head.pid; exec sleep 301' -)

setup() {
    local name hosts_pind_dir=$PIND_DIR
    [[ ${RIG-} ]] || fail "these tests need the rig: make check-cluster"
    pin_setup
    rm -r "$WORK"
    WORK=$(mktemp -d "$RIG/shared/test.XXXXXX")
    cd "$WORK" || return
    PIND_DIR=$hosts_pind_dir
    unset TMPDIR PIN_RSH PIN_FANOUT PIN_CONNECT_TIMEOUT PIN_LINK_TIMEOUT PIN_SSH_REUSE
    for name in "${HOSTS[@]}"; do
        pretend_on "$name" "$TWO_BY_SIX"
    done
}

teardown() {
    masters | xargs -r kill -KILL
    rm -f ~/.ssh/config
    printf '%s\n' "${HOSTS[@]:1}" | xargs -P 3 -n 1 "$ROOT/tests/cluster/host" boot
    pinctl shutdown
    pin_teardown
    rm -rf "${PIND_DIR:?}"/*
}

host() {
    "$ROOT/tests/cluster/host" "$@"
}

# at_login NAME COMMANDS
at_login() {
    echo "$2" >>"$RIG/$1/home/.bashrc"
}

# pretend_on NAME TOPOLOGY
pretend_on() {
    at_login "$1" "export PIND_TOPOLOGY='$2'"
}

# sshd_with NAME SETTING: starts the host afresh, with a line at the end of sshd_config.
sshd_with() {
    echo "$2" >>"$RIG/etc/sshd_config"
    host boot "$1"
    sed -i '$d' "$RIG/etc/sshd_config"
    pretend_on "$1" "$TWO_BY_SIX"
}

# Makes a remote shell `rsh` that logs "FROM TO" in the file `logins`.
make_logging_shell() {
    cat >rsh <<END
#!/bin/sh
echo "\$(hostname) \$(printf '%s\n' "\$@" | grep -x 'n[0-9]*')" >>$WORK/logins
exec ssh "\$@"
END
    chmod +x rsh
}

# without_pin NAME: leaves it only ~/bin to find a pinrun in.
without_pin() {
    host hide "$1" "$BUILD/bin"
    mkdir "$RIG/$1/home/bin"
    at_login "$1" 'PATH=~/bin:/bin'
}

# hosts_of FILE: the host of each rank that printed its line there, by rank.
hosts_of() {
    sort -n "$1" | cut -d' ' -f2 | xargs
}

# cpus_on NAME FILE...
cpus_on() {
    awk -v host="$1" '$2 == host { print $3 }' "${@:2}"
}

# status_on NAME FILTER EXPECTED
status_on() {
    same "$(host run "$1" pinctl status --json | jq -cr "$2")" "$3"
}

shm_is_empty() {
    same "$(ls -A "$RIG/$1/shm")" ""
}

# count_is COUNT PGREP_ARGUMENT...
count_is() {
    same "$(pgrep --count "${@:2}")" "$1"
}

# The ssh processes that keep connections for the next launch.
MASTER='ssh: [0-9a-f]{16} \[mux\]'
masters() {
    pgrep --full "^$MASTER" || true
}

no_launcher_left() {
    same "$(pgrep --list-full --runstates DRST --exact 'pinrun|pin-heartbeat|ssh' |
        grep -Ev "^[0-9]+ $MASTER")" ""
}

# clear_on NAME...: no rank, agent or login runs anywhere, and nothing holds or awaits these hosts' cores.
clear_on() {
    local name
    eventually no_process_left && eventually no_launcher_left || return
    for name; do
        eventually status_on "$name" '[.jobs[], .waiting[], .cores[].jobs[]]' '[]' || return
    done
}
