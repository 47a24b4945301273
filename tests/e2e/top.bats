#!/usr/bin/env bats
# pinctl top and pinctl metrics.
# shellcheck disable=SC2016,SC2154 # the terminal's shell expands; helpers.bash sets the rest

load helpers
load tmux

# open_top COLUMNS LINES: under a shell that then tells its exit status, and whether the terminal's
# settings are as before.
open_top() {
    open_terminal "$1" "$2" bash -c 'trap : INT; echo earlier text; before=$(stty -g)
        sh -c "echo \$\$ >top.pid; exec pinctl top --interval 0.1"
        echo "status $?"; [[ $(stty -g) == "$before" ]] && echo restored; exec sleep 300'
    shows 'q quits'
}

is_restored() {
    shows '^earlier text' "status $1" '^restored' &&
        same "$(term display -p '#{alternate_on} #{cursor_flag} #{keypad_cursor_flag}')" '0 1 0'
}

@test "pinctl top follows jobs, waiters and drains, outlives the daemon, and quits with q" {
    open_top 100 30
    shows '12 of 12 cores free'
    hold first 8
    queue second 6
    pinctl drain 11 --reason $'流体\e[2J'
    shows '\[ 0 A +\] ' '^A .* 0-3,6-9 ' '^1 .* 6 ' '^- +11 .* 流体\?\[2J'
    kill_daemon
    end first
    shows '1 job$'
    term send-keys q
    is_restored 0
}

@test "pinctl top restores the terminal after Ctrl-C and SIGTERM" {
    open_top 80 24
    term send-keys C-c
    is_restored 130
    term rename-session old
    open_top 80 24
    kill -TERM "$(<top.pid)"
    is_restored 143
}

@test "pinctl top lets go of the terminal at Ctrl-Z, and takes it back" {
    open_terminal 80 24 bash --norc -i
    type_line 'pinctl top'
    shows 'q quits'
    term send-keys C-z
    shows Stopped
    lacks screen 'q quits'
    type_line fg
    shows 'q quits'
}

@test "pinctl top ends when its terminal goes, even under nohup" {
    open_terminal 80 24 sh -c 'trap "" HUP; echo $$ >top.pid; exec pinctl top'
    shows 'q quits'
    term kill-server
    eventually gone "$(<top.pid)"
}

@test "pinctl top fits 384 CPUs into 80 by 24, follows a resize, and scrolls" {
    pretend 'package:2 numa:4 l3:6 core:8 pu:1'
    hold job 1 --cpus-per-rank 100
    open_top 80 24
    shows 'HOLDER +LOAD' '^ +360  \.{8} ' 'lines 1-23 of'
    same "$(grep -Eo '[A.]{8}' screen | tr -d '\n' | wc -c)" 384
    term send-keys End
    shows "^A +$(status_of '.jobs[0].job')"
    term resize-window -x 250 -y 60
    shows '\[383 \. +\]' '^q quits$' 'cores free'
    term resize-window -x 5 -y 2
    shows '^q \.\.\.'
    term resize-window -x 80 -y 24
    shows 'HOLDER +LOAD'
}

# bats test_tags=alone
@test "pinctl top shows the load on a busy core" {
    real_machine
    start busy taskset -c "${cores[0]}" pinrun sh -c 'while :; do :; done'
    open_top 250 100
    shows "\[ *${cores[0]%%[,-]*}[0-9,-]* A[^ ]* +([5-9][0-9]|100) +[0-9]+ +[0-9]+\]"
}

@test "pinctl top refuses a pipe, a terminal that cannot draw, and a wrong interval" {
    exits 1 pinctl top
    says err 'needs a terminal'
    for interval in 0 nan '' 2x; do
        exits 2 pinctl top --interval "$interval"
    done
    open_terminal 120 10 sh -c 'TERM=dumb pinctl top; TERM=none pinctl top; exec sleep 300'
    shows "type 'dumb'" "type 'none'"
}

@test "metrics count cores, overlaps, waiters and their time" {
    hold first 10
    hold sharing 3 --when-full share
    pinctl drain 0
    queue second 4
    eventually status_is '.waiting[0].seconds > 0' true
    quietly pinctl metrics
    says out '^pin_cores\{state="claimed"\} 12$' '^pin_cores\{state="free"\} 0$' \
        '^pin_drained_cores 1$' '^pin_overlapped_cores 1$' '^pin_jobs 2$' '^pin_waiting_jobs 1$' \
        "^pin_user_cores\{user=\"$(id -un)\"\} 12$" '^pin_waiting_cores 4$' \
        '^pin_longest_wait_seconds [1-9]' '^pin_grants_total 2$'
    end first
    running second 4
    quietly pinctl metrics
    says out '^pin_grants_total 3$' '^pin_wait_seconds_total [1-9]' '^pin_waiting_jobs 0$'
}

@test "promtool accepts the metrics, also with hostile names" {
    command -v promtool >/dev/null || skip "needs promtool"
    quietly sh -c 'pinctl metrics | promtool check metrics'
    name=$'a"} 1\n# \\n\377%s\e[2J流\\'
    ln -s /bin/sh "$name"
    start job pinrun "./$name" "${HOLD[@]:1}"
    running job 1
    pinctl drain 5 --reason "$name"
    pinctl drain 6 --reason "$name"
    quietly sh -c 'pinctl metrics | tee metrics | promtool check metrics'
    grep -Fx 'pin_drain_info{cpus="5",reason="a\"} 1?# \\n?%s?[2J流\\"} 1' metrics
}
