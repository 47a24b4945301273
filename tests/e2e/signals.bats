#!/usr/bin/env bats
# Signals and time limits.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

listen() {
    start job "${@:2}" pinrun -n 2 ${1:+"$1"} "$BUILD/tests/programs/listener"
    running job 2
}

# heard SIGNAL: both ranks got it, once.
heard() {
    same "$(grep "got $1" job.out | sort | xargs)" "0 got $1 1 got $1"
}

@test "INT, TERM, USR1 and USR2 reach every rank once, sent to pinrun or to its group" {
    for group in '' -; do
        for signal in INT TERM USR1 USR2; do
            listen
            kill -$signal -- "$group${pid[job]}"
            eventually heard $signal
            touch stop
            finishes 0 job
            heard $signal
            rm stop
        done
    done
}

@test "signals that are messages to the program reach every rank once, and end nobody" {
    listen
    for signal in ALRM URG XCPU VTALRM PROF PWR ABRT; do
        kill -$signal -- "${pid[job]}" "$(agent_of job)"
        eventually heard $signal
    done
    touch stop
    finishes 0 job
    has_lines 18 job.out
}

@test "USR1 can be sent again and again" {
    listen
    for lines in 4 6 8; do
        kill -USR1 "${pid[job]}"
        running job $lines
    done
    alive "${pid[job]}"
}

@test "a signal reaches the program behind a wrapper script" {
    start job pinrun -n 2 sh -c 'trap : USR1; "$0"; true' "$BUILD/tests/programs/listener"
    running job 2
    kill -USR1 "${pid[job]}"
    eventually heard USR1
}

@test "ranks that die of a forwarded signal give 128 plus its number" {
    hold interrupted 2
    kill -INT "${pid[interrupted]}"
    finishes 130 interrupted
    hold terminated 2
    end terminated
    all_clear
}

@test "ranks have time for a checkpoint after TERM, even when one of them has died of it" {
    start job pinrun -n 1 "${HOLD[@]}" : \
        -n 2 sh -c 'trap "sleep 5; echo saved; exit" TERM; sleep 300 & echo ready; wait'
    running job 3
    kill -TERM "${pid[job]}"
    finishes 143 job
    same "$(grep -c saved job.out)" 2
}

@test "--kill-after ends ranks that outlive a forwarded signal" {
    listen --kill-after=1
    kill -TERM "${pid[job]}"
    finishes 137 job
    heard TERM
    all_clear
}

@test "a second INT kills the ranks" {
    listen
    kill -INT "${pid[job]}"
    eventually heard INT
    interrupted_again() {
        gone "${pid[job]}" || ! kill -INT "${pid[job]}"
    }
    eventually interrupted_again
    finishes '13[07]' job
    all_clear
}

@test "HUP ends the job" {
    hold job 2
    kill -HUP "${pid[job]}"
    finishes 129 job
    all_clear
}

@test "a HUP that was ignored stays ignored, by pinrun and by the ranks" {
    listen '' nohup
    mapfile -t ranks < <(pids_of job)
    kill -HUP -- "-${pid[job]}" "$(agent_of job)" "${ranks[@]}"
    kill -USR1 "${pid[job]}"
    eventually heard USR1
    touch stop
    finishes 0 job
}

@test "--timeout ends the job with 124" {
    exits 124 pinrun -n 2 --timeout 1s sh -c 'echo started; sleep 300 & wait'
    one_message err 'time'
    has_lines 2 out
    all_clear
}

@test "--timeout also ends ranks that ignore TERM" {
    exits 124 pinrun --timeout 1 --kill-after 1 "$BUILD/tests/programs/listener"
    all_clear
}

@test "a job within its --timeout is left alone" {
    quietly pinrun --timeout 2h --wait-timeout 5m true
}
