#!/usr/bin/env bats
# Processes that ranks and tasks leave running: which are waited for, which live on, which are ended.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

# Leaves a process that holds no output, and has its pid in the file `left`.
LEAVE='sleep 300 >/dev/null 2>&1 & echo $! >>left; until grep -q sleep /proc/$!/comm; do :; done'

# Leaves a filter that holds stderr, and does not write the file `result` before `go` exists.
FILTER='seq 1000 > >(until [ -e go ]; do sleep 0.02; done; cat >result)'

left() {
    mapfile -t left <left
}

no_claim() {
    status_is '[.jobs[], .waiting[], .cores[].jobs[]]' '[]'
}

@test "a job waits for the filter that holds its output, and says so" {
    for options in '' '-n 1 --line-buffered' '--sweep 1..1' '--sweep 1..1 -n 1'; do
        # shellcheck disable=SC2086
        start "job$((++count))" pinrun $options bash -c "${FILTER/result/result$count}"
    done
    for n in 1 2 3 4; do
        eventually says "job$n.err" 'waiting for .* output .* bash \(pid [0-9]+\)'
    done
    touch go
    for n in 1 2 3 4; do
        finishes 0 "job$n"
        has_lines 1000 "result$n"
    done
    all_clear
}

@test "a compressor behind a rank or a task writes its whole file" {
    for options in '' '--sweep 1..1'; do
        # shellcheck disable=SC2086
        exits 0 pinrun $options bash -c 'seq 300000 > >(xz -T2 >r.xz)'
        same "$(xz -dc r.xz | wc -l)" 300000
    done
}

@test "a signal or a time limit ends the wait for a filter, names it, and fails the job" {
    start job pinrun bash -c "$FILTER"
    start sweep pinrun --sweep 1..1 bash -c "$FILTER"
    for name in job sweep; do
        eventually says $name.err waiting
        end $name
        says $name.err 'ending what .* left running .* bash \(pid'
    done
    exits 124 pinrun --timeout 0.5 bash -c "$FILTER"
    says err 'ending what the ranks left running'
    exits 124 pinrun --sweep 1..1 --task-timeout 0.5 bash -c "$FILTER"
    says err 'ending what task 1 left running'
    all_clear
}

@test "after a job succeeds, leftovers that hold none of its output live on without the claim" {
    for options in '-n 12' '--sweep 1..3 --jobs 1' '--sweep 1..2 -n 12'; do
        rm -f left
        # shellcheck disable=SC2086
        quietly pinrun --when-full fail $options sh -c "$LEAVE; setsid $LEAVE"
        no_claim
        left
        alive "${left[@]}"
    done
}

# bats test_tags=alone
@test "a leftover is unbound, since its cores go to the next job" {
    real_machine 2
    quietly pinrun sh -c "$LEAVE"
    quietly pinrun --sweep 1..1 sh -c "$LEAVE"
    left
    same "$(mask_of "${left[0]}") $(mask_of "${left[1]}")" "$(mask_of $$) $(mask_of $$)"
}

@test "a leftover holds no cores after the daemon has been restarted under its job" {
    start job pinrun -n 12 sh -c "$LEAVE; echo; until [ -e go ]; do sleep 0.02; done"
    running job 12
    kill_daemon
    touch go
    finishes 0 job
    quietly pinrun -n 12 --when-full fail true
}

@test "a launch that a rank left running keeps its own cores" {
    quietly pinrun --cpus-per-rank 4 sh -c '"$@" >inner.out 2>&1 &
        until [ -s inner.out ]; do sleep 0.02; done' - pinrun "${HOLD[@]}"
    status_is '[.jobs[].cpus]' "[\"$(cpus_of inner)\"]"
    alive "$(pids_of inner)"
}

@test "a failure ends what any rank left running, and names it" {
    for failure in 'exit 3' 'sleep 300 & exit 3' '(trap "" TERM; setsid sleep 300 &); exit 3'; do
        exits 3 pinrun sh -c "$LEAVE" : sh -c "until [ -s left ]; do sleep 0.02; done; $failure"
        says err 'ending what the ranks left running on .* \(pid'
        no_process_left
        rm left
    done
    all_clear
}

@test "a failed task's filter is ended, and the sweep goes on" {
    exits 3 pinrun --sweep 1..2 --jobs 1 bash -c "[ \$0 = 2 ] || { $FILTER; exit 3; }; echo ran" {}
    says err 'ending what task 1 left running'
    says out ran
    all_clear
}

@test "a killed launcher ends the leftovers of ranks that had succeeded" {
    start job pinrun sh -c "$LEAVE; sleep 300 &"
    eventually says job.err waiting
    kill -KILL "${pid[job]}"
    all_clear
}
