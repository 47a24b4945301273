# A real terminal, on top of helpers.bash. Its server runs in $WORK, and so ends with the test.

term() {
    tmux -u -S "$WORK/tmux" -f /dev/null "$@" 3>&-
}

# open_terminal COLUMNS LINES COMMAND...
open_terminal() {
    command -v tmux >/dev/null || skip "needs tmux"
    term new-session -d -x "$1" -y "$2" env PS1='$ ' HISTFILE= "${@:3}"
}

type_line() {
    term send-keys -l -- "$1"
    term send-keys Enter
}

on_screen() {
    term capture-pane -p >screen && says screen "$@"
}

# shows PATTERN...: leaves what the terminal shows in the file `screen`.
shows() {
    eventually on_screen "$@"
}

# open_shell: an interactive bash, ready for a command.
open_shell() {
    open_terminal 120 50 bash --norc -i
    shows '^\$'
}

press() {
    term send-keys "$@"
}

# enter COMMAND: types it on an empty screen, with no echo of it left to match a pattern.
enter() {
    type_line "printf '\\033c%s\\n' cleared-$((++entered)); $1"
    shows "^cleared-$entered\$"
}

# shown_times COUNT PATTERN
shown_times() {
    on_screen . && same "$(grep -Ec -e "$2" screen)" "$1"
}

# has_ps_state PATTERN PID: on the host that the prefix $ON_HOST leads to, or on this one.
has_ps_state() {
    ${ON_HOST-} ps -o stat= -p "$2" | grep -Eq "$1"
}

# debug_rank_1 PROBE OPTION...: breaks in rank 1 of 2, interrupts it three times, and lets it finish.
debug_rank_1() {
    rm -f stop
    enter "pinrun -n 2 ${*:2} --tool '1:gdb -q -nx --args' --pty=1 $1 hold $WORK/stop; echo status \$?"
    shows '^\(gdb\)'
    type_line 'tbreak MPI_Bcast'
    shows 'Temporary breakpoint 1 at'
    type_line run
    # Rank 0's line can land within any line of the terminal's, even within rank 1's.
    shows 'Temporary breakpoint 1, ' '0 [0-9]+$' '^1 [0-9]+'
    type_line 'info inferiors'
    shows '^\* 1 +process [0-9]+ '
    local count rank
    rank=$(awk '/^\* 1 +process / { print $4 }' screen)
    for count in 1 2 3; do
        type_line continue
        eventually has_ps_state '[RS].*\+' "$rank"
        press C-c
        eventually shown_times "$count" 'received signal SIGINT'
        eventually has_ps_state ^t "$rank"
    done
    touch stop
    type_line continue
    shows 'exited normally'
    type_line quit
    shows '^status 0'
}
