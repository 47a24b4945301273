#!/usr/bin/env bats
# Jobs that share cores move apart when others come free.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load moves

@test "of three jobs of six on twelve cores, the two that are left move apart" {
    hold first 6
    hold second 6
    hold third 6 --when-full share --report-bindings --report
    same "$(cpus_of third)" "$(cpus_of first)"
    eventually says first.err 'now shares cores with job'
    end second
    eventually apart 12 first third
    holds first "$(cpus_of first)"
    moved first 0
    moved third 1
    exits 0 pinctl status
    says out 'moved once'

    # Each rank has stayed on its NUMA node.
    eventually same "$(grep -c 'moved from' third.err)" 6
    same "$(awk '/moved from/ && int($10 / 6) != int($12 / 6)' third.err)" ""
    end third
    says third.err '^6 ranks moved'
}

@test "ranks move one by one, as far as there are free cores" {
    hold big 9
    hold two 2
    hold one 1
    hold late 3 --when-full share
    end two
    eventually status_is '[.cores[] | select(.jobs | length > 1)] | length' 1
    end one
    eventually apart 12 big late
}

@test "of the jobs that share, one moves that can stay near its memory" {
    pretend 'package:2 numa:1 l3:1 core:2 pu:1'
    for cpu in 0 1 2 3; do
        hold "on$cpu" 1 --cpu-list $cpu
    done
    # With the same command as an idle job, these would count as idle before the older ones do.
    hold old 1 --when-full share --map-by core env
    hold filler 1 --when-full share --cpu-list 1 env
    hold young 1 --when-full share --map-by core
    holds old 0
    holds young 2
    end filler
    end on1
    eventually holds old 1
    holds young 2
    end on0 # now the other has no choice
    eventually holds young 0
}

@test "a rank with named CPUs stays, and so does a job with --no-move; the other one moves" {
    for way in '--cpu-list 0,1' '--no-move --exclude-cpus 2-11'; do
        hold first 2 --map-by core
        # shellcheck disable=SC2086
        hold fixed 2 --when-full share $way
        eventually apart 4 first fixed
        holds fixed 0,1
        end first
        end fixed
    done
}

@test "with PIN_MOVE=0 on both, or pind --no-move, nothing moves" {
    stay_stacked() {
        hold first 6
        hold second 6
        hold third 6 --when-full share
        end second
        hold after 6
        same "$(cpus_of after)" "$(cpus_of second)"
        status_is '[.jobs[].moves] | add' 0
        end first && end third && end after
    }
    PIN_MOVE=0 stay_stacked
    pinctl shutdown
    start daemon pind --no-move
    eventually says daemon.err serving
    stay_stacked
}

@test "a job that shares moves before a later waiter is served, and not onto drained cores" {
    hold first 6
    hold second 6
    hold third 6 --when-full share
    queue waiter 6
    drained=$(cpus_of second | head -n 1)
    exits 0 pinctl drain "$drained" --reason hot
    end second
    eventually status_is '[.cores[] | select(.jobs | length > 1)] | length' 1
    exits 0 pinctl resume "$drained"
    eventually apart 12 first third
    empty waiter.out
}

@test "a job inside a rank goes where the rank goes" {
    hold first 6 --no-move
    hold second 6
    start outer pinrun --when-full share --cpus-per-rank 6 --exclude-cpus 11 \
        pinrun -n 2 --cpus-per-rank 2 "${HOLD[@]}"
    running outer 2
    end second
    eventually status_is '[.cores[] | select(.jobs | length > 2)] | length <= 1' true
    eventually status_is '[.jobs[] | select(.parent) | .moves > 0]' '[true]'
    inner=$(expand "$(status_of '.jobs[] | select(.parent) | .cpus')")
    outer=$(expand "$(status_of '.jobs[1].cpus')")
    same "$(grep -cxF "$outer" <<<"$inner")" 4
}

@test "moves go on, and are remembered, across a restart of the daemon" {
    hold first 6
    hold second 6
    hold third 6 --when-full share --report-bindings
    kill_daemon
    end second
    eventually apart 12 first third
    eventually same "$(grep -c 'moved from' third.err)" 6
    kill_daemon
    moved third 1
    end first
    eventually same "$(expand "$(pinctl free)")" "$(cpus_of first)" # its locks have moved too
}

# bats test_tags=alone
@test "all threads and children of a rank move, and PIN_CPUS stays the start's" {
    real_machine 2
    two=(taskset -c "${cores[0]},${cores[1]}")
    work first 1 "${two[@]}" pinrun --cpus-per-rank 1 --no-move
    running first 1
    work second 1 "${two[@]}" pinrun --cpus-per-rank 1
    running second 1
    rm second.threads && finishes 0 second
    start blocker "${two[@]}" pinrun --cpus-per-rank 1 "${HOLD[@]}"
    running blocker 1
    kill -STOP "$(pids_of first)" # an idle job is the first to be shared with
    work second 3 "${two[@]}" pinrun --cpus-per-rank 1 --when-full share sh -c '"$@" & wait' sh
    running second 1
    rank=$(pids_of second) && rank=$(ps -o ppid= -p "$rank" | xargs)
    other=blocker
    [[ $(cpus_of second) != "$(cpus_of blocker)" ]] || other=first
    kill -CONT "$(pids_of first)"
    end "$other"
    eventually masks_are "$rank" "$(cut -d' ' -f3 "$other.out")"
    grep -qz "^PIN_CPUS=$(cut -d' ' -f3 second.out)$" "/proc/$rank/environ"
    lacks second.err 'left its claim'
}

# bats test_tags=alone
@test "a job moves away from a pinned process that comes later, or when its neighbour ends" {
    real_machine 2
    work job 1 taskset -c "${cores[0]},${cores[1]}" pinrun
    running job 1
    here=$(cut -d' ' -f3 job.out) there=${cores[0]}
    [[ $here != "$there" ]] || there=${cores[1]}
    start intruder taskset -c "$here" sh -c 'while :; do :; done'
    eventually masks_are "$(pids_of job)" "$there"

    start another taskset -c "$there" sh -c 'while :; do :; done'
    eventually says job.err 'now shares cores with sh'
    kill "${pid[intruder]}"
    eventually masks_are "$(pids_of job)" "$here"
    eventually apart "$(expand "$here" | wc -l)" job
}

# bats test_tags=alone
@test "a job that started without a daemon is claimed and bound when one answers" {
    real_machine 2
    daemon=$(status_of .daemon.pid)
    kill -STOP "$daemon"
    hold job 1
    kill -CONT "$daemon"
    says job.err unpinned
    eventually says job.err 'job is now on CPUs'
    masks_are "$(pids_of job)" "$(status_of "$(job_of job) | .cpus")"
    end job
    all_clear
}
