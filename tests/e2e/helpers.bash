# What the end-to-end tests share; a test file starts with `load helpers`.
#
# Each test runs in an empty folder, $WORK, with a daemon of its own on a pretend machine of 2x6
# cores. A file that needs its own setup() or teardown() calls pin_setup or pin_teardown from it.
# The checks here print what they saw when they fail.
# shellcheck disable=SC2034 # the test files use the variables

ROOT=$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)
BUILD=${PIN_TEST_BUILD:-$ROOT/build}
WORK=
PATIENCE=20 # seconds; only a failing test waits that long

# CPUs 0-11, one to a core.
TWO_BY_SIX='package:2 numa:1 l3:1 core:6 pu:1'

# A rank that prints "RANK PID CPUS" and stays.
# shellcheck disable=SC2016
HOLD=(sh -c 'echo "$PIN_RANK $$ $PIN_CPUS"; exec sleep 300')

setup() {
    pin_setup
}

teardown() {
    pin_teardown
}

pin_setup() {
    declare -gA pid=()
    unset "${!PIN_JOB@}" "${!PIN_RANK@}" "${!PIN_WHEN@}" "${!OMP_@}" "${!OMPI_@}" \
        "${!I_MPI_@}" "${!MV2_@}" "${!MVP_@}" "${!HYDRA_@}" "${!SLURM_@}" "${!PBS_@}" NO_COLOR
    # Not under TMPDIR: a socket's path must be short.
    WORK=$(realpath "$(mktemp -d /tmp/pin-test.XXXXXX)")
    cd "$WORK" || return
    mkdir tmp
    export PATH=$BUILD/bin:$PATH PIND_DIR=$WORK/pind PIND_TOPOLOGY=$TWO_BY_SIX TMPDIR=$WORK/tmp
    export LC_ALL=C.UTF-8 PIN_HISTORY=$WORK/history
    # A daemon's stderr is closed, and few tests would notice that it died of a finding.
    FINDINGS=$WORK.findings
    install -d -m 1777 "$FINDINGS"
    export {A,UB}SAN_OPTIONS="log_path=$FINDINGS/log:print_stacktrace=1"
}

# For what cannot work under `make check SANITIZE=1`: limits and figures of memory, preloading, and
# linking with libpin.so. Call it before anything of Pin's is started or copied.
without_sanitizers() {
    local plain=${BUILD%/sanitized}
    PATH=${PATH//"$BUILD/"/"$plain/"} BUILD=$plain
    unset SANITIZE
}

pin_teardown() {
    [[ $WORK ]] || return 0
    cd / || return
    find_leftovers
    if ((${#leftovers[@]})); then
        disown "${pid[@]}" 0 2>/dev/null || true # or bash would report each death
        kill -KILL "${leftovers[@]}" 2>/dev/null || true
    fi
    rm -f "$WORK/pind/system" # or pinctl would wait for a killed system daemon to come back
    PIND_DIR=$WORK/pind pinctl shutdown
    local findings
    # The check for leaks says this much of a process that is killed while it looks.
    findings=$(find "$FINDINGS" -type f -exec sed '/Unable to get registers from thread/d' {} +)
    rm -rf "$WORK" "$FINDINGS"
    [[ ! $findings ]] || fail "$findings"
}

# Machines

pretend() {
    export PIND_TOPOLOGY=$1
}

# recorded_machine NAME: pretend to be one of the machines in PIN_TEST_SHARED.
recorded_machine() {
    [[ ${PIN_TEST_SHARED-} ]] || skip "PIN_TEST_SHARED does not name the recorded machines"
    pretend "$PIN_TEST_SHARED/topologies/$1.xml"
}

# real_machine [CORES]: skips the test unless it may use so many cores. Sets `cores` to the CPU list
# of each core that it may use wholly.
real_machine() {
    [[ ! ${PIN_TEST_SIDE_BY_SIDE-} ]] || fail "put '# bats test_tags=alone' above this test"
    unset PIND_TOPOLOGY
    local allowed list
    allowed=$(expand "$(mask_of $$)")
    cores=()
    for list in $(pinctl status --json | jq -r '.cores[].cpus'); do
        if ! expand "$list" | grep -qvxF "$allowed"; then
            cores+=("$list")
        fi
    done
    ((${#cores[@]} >= ${1:-1})) || skip "needs ${1:-1} whole cores"
}

# Sets INSIDE, the prefix that runs a command in a new pid namespace. /proc/stat stands still there,
# so a daemon inside sees nothing of what else the machine is doing. It fails without root.
hide_other_load() {
    unshare --pid --fork --mount-proc true || return
    pinctl shutdown
    cp /proc/stat stat
    start init unshare --pid --fork --kill-child --mount-proc \
        sh -c 'mount --bind stat /proc/stat && echo up && exec sleep 300'
    running init 1
    INSIDE=(nsenter --target "$(pgrep -P "${pid[init]}")" --pid --mount --wd)
}

needs_root() {
    ((EUID == 0)) || skip "needs root"
}

# Checks

fail() {
    printf '%s\n' "$@" >&2
    return 1
}

# same ACTUAL EXPECTED
same() {
    [[ $1 == "$2" ]] || fail "expected: $2" "     got: $1"
}

# says FILE PATTERN...: each extended regular expression matches a line, in any letter case.
says() {
    local pattern
    for pattern in "${@:2}"; do
        grep -Eiq -e "$pattern" "$1" || fail "$1 lacks '$pattern':" "$(cat "$1")" || return
    done
}

lacks() {
    ! grep -Eiq -e "$2" "$1" || fail "$1 has '$2':" "$(cat "$1")"
}

empty() {
    [[ ! -s $1 ]] || fail "$1 is not empty:" "$(cat "$1")"
}

# has_lines COUNT FILE
has_lines() {
    (($(wc -l <"$2") == $1)) || fail "$2 does not have $1 lines:" "$(cat "$2")"
}

# one_message FILE PATTERN...: pinrun spoke once, and the patterns match.
one_message() {
    (($(grep -c '^pinrun: ' "$1") == 1)) || fail "not one message in $1:" "$(cat "$1")" || return
    says "$@"
}

# eventually CHECK...: repeats a check until it holds.
eventually() {
    local deadline=$((SECONDS + PATIENCE))
    until "$@" >/dev/null 2>&1; do
        if ((SECONDS > deadline)); then
            "$@" || fail "still not so after $PATIENCE s: $*"
            return
        fi
        sleep 0.02
    done
}

# Running commands

# exits STATUS COMMAND...: leaves the output in the files `out` and `err`. STATUS is a pattern.
exits() {
    local status=0
    timeout --foreground --signal=KILL $((2 * PATIENCE)) "${@:2}" >out 2>err 3>&- || status=$?
    # shellcheck disable=SC2053
    [[ $status == $1 ]] || fail "exit status $status, not $1: ${*:2}" "$(tail -n 30 out err)"
}

# quietly COMMAND...: it succeeds, with nothing on stderr.
quietly() {
    exits 0 "$@" && empty err
}

# start NAME COMMAND...: runs it in the background as process and process group ${pid[NAME]}, with
# its output in NAME.out and NAME.err. It reads $INPUT, if that is set.
start() {
    : >"$1.out" 2>"$1.err"
    env --default-signal setsid "${@:2}" >>"$1.out" 2>>"$1.err" <"${INPUT:-/dev/null}" 3>&- &
    pid[$1]=$!
}

# finishes STATUS NAME
finishes() {
    local status=0
    eventually gone "${pid[$2]}" || fail "$(tail -n 30 "$2.out" "$2.err")" || return
    wait "${pid[$2]}" || status=$?
    # shellcheck disable=SC2053
    [[ $status == $1 ]] || fail "$2: exit status $status, not $1" "$(tail -n 30 "$2.out" "$2.err")"
}

# hold NAME RANKS [OPTION...]: starts a job that stays, and waits until its ranks run.
hold() {
    start "$1" pinrun -n "$2" "${@:3}" "${HOLD[@]}"
    running "$1" "$2"
}

# running NAME RANKS: waits until so many ranks have printed their line.
running() {
    eventually has_lines "$2" "$1.out" || fail "$(cat "$1.err")"
}

# queue NAME RANKS [OPTION...]: starts a job that stays, and waits until it says that it waits.
queue() {
    start "$1" pinrun -n "$2" "${@:3}" "${HOLD[@]}"
    eventually says "$1.err" wait
}

end() {
    kill -TERM "${pid[$1]}"
    finishes 143 "$1"
}

# The pids and the CPUs (one a line, sorted) of the ranks of jobs that run HOLD.
pids_of() {
    sort -n "${@/%/.out}" | cut -d' ' -f2
}

cpus_of() {
    expand "$(cut -d' ' -f3 "${@/%/.out}")"
}

# Processes

state_of() {
    local stat
    { read -r stat <"/proc/$1/stat"; } 2>/dev/null || stat=') X'
    stat=${stat##*) }
    echo "${stat%% *}"
}

# in_state PATTERN PID...
in_state() {
    local process state
    (($# > 1)) || fail "no pid given" || return
    for process in "${@:2}"; do
        state=$(state_of "$process")
        # shellcheck disable=SC2053
        [[ $state == $1 ]] || fail "process $process is in state $state, not $1" || return
    done
}

gone() {
    in_state '[XZ]' "$@"
}

alive() {
    in_state '[RSD]' "$@"
}

mask_of() {
    awk '/^Cpus_allowed_list/ { print $2 }' "/proc/$1/status"
}

# agent_of NAME: the parent of a job's ranks.
agent_of() {
    awk '/^PPid/ { print $2 }' "/proc/$(pids_of "$1" | head -n 1)/status"
}

# Sets `leftovers`. Whatever a test starts is known by its working directory, even as an orphan.
find_leftovers() {
    mapfile -t leftovers < <(cd / && find /proc/[0-9]*/cwd -maxdepth 0 -lname "$WORK" 2>/dev/null |
        cut -d/ -f3 | grep -vx $$)
}

no_process_left() {
    find_leftovers
    ((${#leftovers[@]} == 0)) || fail "still running:" "$(ps -o pid,stat,args "${leftovers[@]}")"
}

# The daemon

# status_of FILTER: prints a part of the status, chosen by a jq filter.
status_of() {
    pinctl status --json | jq -cr "$1"
}

# id_of NAME: the id of a launch that runs or waits. In a container, its pid only ends the id.
id_of() {
    status_of "(.jobs + .waiting)[].job | select(test(\"[.0]${pid[$1]}$\"))"
}

# status_is FILTER EXPECTED
status_is() {
    same "$(status_of "$1")" "$2"
}

# Nothing runs, waits or holds a core.
all_clear() {
    eventually no_process_left &&
        eventually status_is '[.jobs[], .waiting[], .cores[].jobs[]]' '[]'
}

no_daemon() {
    [[ ! -e $PIND_DIR ]] || same "$(find "$PIND_DIR" -type s)" ""
}

kill_daemon() {
    local daemon
    daemon=$(status_of .daemon.pid)
    kill -KILL "$daemon"
    eventually gone "$daemon"
}

# CPU lists

# expand LIST...: "0-2,8" becomes 0, 1, 2 and 8, one a line, sorted, with repeats kept.
expand() {
    tr ', ' '\n' <<<"$*" | awk -F- 'NF { for (cpu = $1; cpu <= $NF; cpu++) print cpu }' | sort -n
}

# distinct COUNT LIST...: the lists name so many CPUs, and none twice.
distinct() {
    same "$(expand "${@:2}" | uniq -d | xargs)" "" && same "$(expand "${@:2}" | wc -l)" "$1"
}
