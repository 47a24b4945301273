# What the tests of sweeps share, on one host and on several.
# shellcheck disable=SC2016,SC2034,SC2154 # tasks expand their own variables; tests share the rest

# A task that adds "VALUE HOST CPUS" to the file `ran`, and fails if its core has another task.
ALONE=(sh -c 'read -r host </proc/sys/kernel/hostname; set -C; echo >"on.$host.$PIN_CPUS" || exit
    echo "$0 $host $PIN_CPUS" >>ran; exec rm "on.$host.$PIN_CPUS"' {})

# A task that prints "VALUE PID CPUS", and stays until `let_go` is called for it.
STAY=(sh -c 'trap "kill \$!; wait; exit 0" USR1; sleep 300 >/dev/null 2>&1 &
    echo "$0 $$ $PIN_CPUS"; wait' {})

# let_go NAME LINES: ends the tasks that printed those lines, a range for sed.
let_go() {
    sed -n "$2p" "$1.out" | cut -d' ' -f2 | xargs kill -USR1
}

at_least() {
    (($(wc -l <"$2") >= $1))
}

# each_ran_once COUNT
each_ran_once() {
    same "$(cut -d' ' -f1 ran | sort -n | xargs)" "$(seq "$1" | xargs)"
}

# logged FILTER: of each task in the file `log`, on one line.
logged() {
    jq -rs "[.[1:] | sort_by(.task)[] | $1] | join(\" \")" log
}

# survives_a_kill SLOTS OPTION...: of 400 tasks, each runs, and only those running at the kill twice.
survives_a_kill() {
    # From the 150th on they wait for the resumption, so the kill cannot come too late.
    local sweep=(pinrun --sweep 1..400 --log log --resume "${@:2}"
        sh -c '[ "$0" -lt 150 ] || [ -e resumed ] || sleep 300; exec "$@"' {} "${ALONE[@]}")
    : >ran
    start sweep "${sweep[@]}"
    eventually at_least 100 ran
    kill -KILL "${pid[sweep]}"
    finishes 137 sweep
    eventually no_process_left
    rm -f on.*
    cp log before
    printf '{"task":399,"value":"3' >>log
    touch resumed
    quietly "${sweep[@]}"

    same "$(cut -d' ' -f1 ran | sort -nu | xargs)" "$(seq 400 | xargs)"
    cut -d' ' -f1 ran | sort | uniq -d >twice
    (($(wc -l <twice) <= $1)) || fail "more ran twice than can have been running: $(xargs <twice)"
    same "$(jq -r '.value // empty' before | grep -xFf twice)" ""
    same "$(logged .value)" "$(seq 400 | xargs)"
}
