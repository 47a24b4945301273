#!/usr/bin/env bats
# What a job does when cores are taken.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load moves

@test "--when-full fail exits 75 at once and runs nothing" {
    hold big 11
    exits 75 pinrun -n 2 --when-full fail touch ran
    one_message err "$(status_of '.jobs[0].job')"
    [[ ! -e ran ]]
    status_is .waiting '[]'
}

@test "PIN_WHEN_FULL sets the default, and the option beats it" {
    hold big 12
    PIN_WHEN_FULL=fail exits 75 pinrun true
    PIN_WHEN_FULL=fail exits 0 pinrun --when-full share true
    PIN_WHEN_FULL=sometimes exits 125 pinrun true
    one_message err PIN_WHEN_FULL share
}

@test "--wait-timeout gives up with 75 and leaves the queue" {
    hold big 12
    exits 75 pinrun --wait-timeout 1s touch ran
    [[ ! -e ran ]]
    eventually status_is .waiting '[]'
}

@test "time spent waiting does not count against --timeout" {
    hold big 12
    start late pinrun --timeout 1 echo ran
    eventually status_is '.waiting[0].seconds >= 2' true
    end big
    finishes 0 late
    says late.out ran
}

@test "sharing is announced and recorded, takes the least used cores, and makes ranks yield" {
    hold big 10
    hold first 4 --when-full share
    one_message first.err shar
    same "$(pinctl free)" ""
    hold second 10 --when-full share
    status_is '[.cores[].jobs | length] | unique' '[2]'
    status_is '[.jobs[] | select(.shared)] | length >= 2' true

    exits 0 pinrun --when-full share printenv OMPI_MCA_mpi_yield_when_idle
    same "$(cat out)" 1
    end big
    same "$(expand "$(status_of '.cores[] | select(.state == "claimed").cpus')")" \
        "$(cpus_of first second | uniq)"
}

@test "a job that fits runs at once, even past a waiter" {
    hold big 10
    queue wide 4
    quietly pinrun -n 2 true
    status_is '[.waiting[].cores]' '[4]'
}

@test "cores freed after a waiter came are kept for it" {
    hold first 6
    hold second 6
    queue wide 12
    end first
    exits 75 pinrun --when-full fail true
    end second
    running wide 12
}

@test "waiters run in the order in which they came" {
    hold big 12
    queue first 12
    queue second 12
    end big
    running first 12
    empty second.out
    end first
    running second 12
}

@test "a waiter says that the job in its way is stopped" {
    hold big 12
    mapfile -t ranks < <(pids_of big)
    kill -STOP "${ranks[@]}"
    eventually status_is '.jobs[0].stopped' true
    queue late 1
    says late.err stopped
}

@test "a waiter that is interrupted or killed leaves the queue" {
    hold big 12
    queue interrupted 12
    queue killed 12
    kill -INT "${pid[interrupted]}"
    kill -KILL "${pid[killed]}"
    finishes 130 interrupted
    eventually status_is .waiting '[]'
    end big
    all_clear
}

@test "named mpirun, a job waits 10 s for a busy one and then shares, unless PIN_WHEN_FULL says otherwise" {
    work big 1 pinrun --cpus-per-rank 12
    running big 1
    PIN_WHEN_FULL="wait" start patient "$BUILD/compat/mpirun" -n 1 echo ran
    eventually says patient.err wait
    began=$SECONDS
    exits 0 "$BUILD/compat/mpirun" -n 2 echo ran
    ((SECONDS - began >= 9))
    has_lines 2 out
    says err wait shar

    empty patient.out
    end big
    finishes 0 patient
}

@test "waiters keep their places over kill -9 of the daemon" {
    hold big 12
    for name in first second third; do
        queue $name 12
    done
    order=$(status_of '[.waiting[].job]')
    kill_daemon
    status_is '[.waiting[].job]' "$order"

    end big
    running first 12
    kill_daemon
    end first
    running second 12
    empty third.out
}
