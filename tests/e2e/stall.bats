#!/usr/bin/env bats
# A daemon that is stopped, slow or short of descriptors, and waiters that are stopped themselves.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

setup() {
    pin_setup
    printf '#!/bin/sh\nexec sh -c "$2"\n' >rsh # every host is this one
    chmod +x rsh
    export PIN_RSH=$WORK/rsh
    client=$BUILD/tests/programs/client
}

teardown() {
    [[ ! ${daemon-} ]] || kill -CONT "$daemon"
    pin_teardown
}

stop_daemon() {
    daemon=$(status_of .daemon.pid)
    kill -STOP "$daemon"
}

# The pids of the waiters' heads, in their order.
queue_is() {
    local name heads=()
    for name; do
        heads+=("${pid[$name]}")
    done
    status_is '[.waiting[].job | sub(".*\\."; "") | tonumber % 10000000] | join(" ")' "${heads[*]}"
}

# stoppable NAME RANKS [OPTION...]: as `queue`, under a shell with job control, without which the
# kernel would ignore Ctrl-Z. Sets `head`.
stoppable() {
    start "$1" bash -c 'set -m; "$@" & echo $! >head.pid; exec sleep 300' - \
        pinrun -n "$2" "${@:3}" "${HOLD[@]}"
    eventually says "$1.err" wait
    head=$(<head.pid)
}

@test "while pind is stopped waiters keep their places, and no launch that needs a claim starts" {
    recorded_machine epyc-trento-8gpu-shuffled
    ln -s "$BUILD/bin/pinrun" mpirun
    hold holder 1 --cpus-per-rank 64
    queue first 1 --cpus-per-rank 64
    start library "$client" wait=64 pause
    eventually queue_is first library
    queue remote 1 --cpus-per-rank 64 -hosts far
    start sweep pinrun --sweep 1..2 echo task
    eventually queue_is first library remote sweep
    stop_daemon

    start waits pinrun --when-full wait echo ran
    start fills ./mpirun --when-full wait --oversubscribe --map-by core echo ran
    start gpu pinrun --gpus-per-rank 1 echo ran
    start fails pinrun --when-full fail echo ran
    exits 75 pinrun --wait-timeout 0.1 echo ran
    says err 'wait-timeout.*pind did not answer.*kill -9'
    finishes 125 fails
    one_message fails.err 'pind did not answer.*kill -9'
    for name in waits fills gpu; do
        eventually says "$name.err" 'waiting.*pind did not answer'
        end "$name"
    done
    # This one gives up on the daemon later than any of the waiters would have.
    exits 0 pinrun true
    one_message err unpinned
    empty <(cat {first,library,remote,sweep,waits,fills,gpu,fails}.out)

    kill -CONT "$daemon"
    eventually queue_is first library remote sweep
    end holder
    running first 1
    end first
    eventually queue_is remote sweep
    end library
    running remote 1
    end remote
    finishes 0 sweep
    has_lines 2 sweep.out
    lacks <(cat {first,remote,sweep}.err) unpinned
    all_clear
}

@test "a launch that waits for a stopped pind starts with its cores once that goes on" {
    stop_daemon
    start job pinrun -n 2 --wait-timeout 300 "${HOLD[@]}"
    eventually says job.err 'pind did not answer'
    kill -CONT "$daemon"
    running job 2
    status_is '[.cores[].jobs[]] | length' 2
    lacks job.err unpinned
}

@test "a launch that needs a claim fails if no pind can be started" {
    mkdir lonely
    cp "$BUILD/bin/pinrun" lonely/
    for option in --when-full={wait,fail} --gpus-per-rank=1; do
        exits 125 env PATH=/nowhere lonely/pinrun "$option" /bin/echo ran
        one_message err 'cannot start pind.*beside pinrun'
        empty out
    done
}

@test "more waiters than pind has descriptors for all run, each on cores of its own" {
    prlimit --pid "$(status_of .daemon.pid)" --nofile=90:90
    hold holder 12
    for i in {1..40}; do
        start "job$i" pinrun -n 1 --cpus-per-rank 12 sh -c 'mkdir alone && rmdir alone'
    done
    for i in {1..40}; do
        eventually says "job$i.err" waiting
    done
    says <(cat job*.err) '90 open files.*ulimit -Hn'
    exits 75 pinrun --when-full fail true
    end holder
    for i in {1..40}; do
        finishes 0 "job$i"
        lacks "job$i.err" unpinned
    done
}

@test "a pind that is started on demand drops its client's priority and limits" {
    needs_root
    nice -n 19 chrt --idle 0 ionice -c 3 prlimit --nofile=256: --cpu=1000: pinrun true
    served=$(status_of .daemon.pid)
    same "$(ps -o ni=,cls= "$served" | xargs)" "0 TS"
    lacks <(ionice -p "$served") idle
    same "$(prlimit --pid "$served" --cpu --noheadings -o SOFT | xargs)" "$(ulimit -Ht)"
    (($(prlimit --pid "$served" --nofile --noheadings -o SOFT) >= $(ulimit -Hn)))
}

@test "a pind that may not drop its client's nice value says so in its log" {
    needs_root
    nice -n 19 prlimit --nice=0 setpriv --bounding-set -sys_nice pinrun true
    eventually says "$PIND_DIR/log" 'inherited nice 19.*pinctl shutdown'
}

none_is_paused() {
    ! grep -rqs '"paused": *true' "$PIND_DIR"
}

# passed_over SIGNAL [OPTION...]
passed_over() {
    hold holder 12
    stoppable stopped 12 "${@:2}"
    queue second 12
    queue third 12
    kill "-$1" -- "-$head"
    eventually in_state T "$head"
    end holder
    running second 12
    kill -CONT -- "-$head"
    eventually none_is_paused
    end second
    running stopped 12
    distinct 12 "$(cpus_of stopped)"
    empty third.out
}

@test "after Ctrl-Z a waiter is passed over, and keeps its place" {
    passed_over TSTP
}

@test "after SIGSTOP a waiter is passed over, and keeps its place" {
    passed_over STOP
}

@test "after SIGSTOP a waiter on another host is passed over, and keeps its place" {
    passed_over STOP -hosts far
}

@test "a sweep that is stopped while it waits holds up nobody, and runs when continued" {
    hold holder 12
    start sweep pinrun --sweep 1..2 --cpus-per-rank 12 echo task
    eventually says sweep.err waiting
    kill -STOP "${pid[sweep]}"
    end holder
    exits 0 pinrun -n 12 true
    empty sweep.out
    kill -CONT "${pid[sweep]}"
    finishes 0 sweep
    has_lines 2 sweep.out
}

# Its agent has a connection to pind, besides that to its head.
has_asked() {
    (($(find "/proc/$(pgrep -P "${pid[$1]}")/fd" -lname 'socket:*' | wc -l) == 2))
}

# Leaves `job` with a grant that its head reads too late, and `other` with the cores.
stop_at_grant() {
    stop_daemon
    echo word >input
    INPUT=input start job pinrun -n 12 --when-full wait \
        sh -c '[ "$PIN_RANK" != 0 ] || { read -r line && echo "$line"; }'
    eventually has_asked job
    kill -STOP "${pid[job]}"
    kill -CONT "$daemon"
    eventually status_is '[.jobs[], .waiting[]] | length' 1
    hold other 12
    kill -CONT "${pid[job]}"
    eventually status_is '.waiting | length' 1
}

@test "a job that is stopped as its cores are granted gives them back, and runs later" {
    stop_at_grant
    empty job.out
    end other
    finishes 0 job
    same "$(<job.out)" word
    all_clear
}

@test "a job that has given its cores back can be ended while it waits for them" {
    stop_at_grant
    end job
    empty job.out
    status_is '.waiting | length' 0
}

@test "a sweep finishes in a pipeline with a job that holds all cores" {
    exits 0 bash -c 'pinrun -n 1 --cpus-per-rank 12 seq -f %02000.0f 600 |
        pinrun --sweep @- echo {#}'
    has_lines 600 out
    exits 0 bash -c '(until pinctl status --json | jq -e .jobs[0] >/dev/null; do sleep 0.02; done
        pinrun --sweep 1..3 echo) | pinrun -n 1 --cpus-per-rank 12 wc -l'
    same "$(<out)" 3
    says err 'same pipeline'
}
