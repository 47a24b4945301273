#!/usr/bin/env bats
# kill -9 of each part, and a daemon that is gone, hung or not the user's.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

teardown() {
    if [[ ${frozen-} ]]; then
        kill -CONT "$frozen" 2>/dev/null || true
    fi
    pin_teardown
}

# Each rank is a wrapper with a child.
start_wrapped() {
    start job pinrun -n 2 sh -c 'sleep 300 & echo "$PIN_RANK $$ $PIN_CPUS"; wait'
    running job 2
}

freeze_daemon() {
    frozen=$(status_of .daemon.pid)
    kill -STOP "$frozen"
}

@test "kill -9 of pinrun leaves nothing, and the cores come back" {
    start_wrapped
    kill -KILL "${pid[job]}"
    all_clear
    same "$(ls -A "$TMPDIR")" ""
}

@test "after kill -9 of pinrun's group the cores come back only when no process is left" {
    start_wrapped
    mapfile -t ranks < <(pids_of job)
    kill -KILL -- "-${pid[job]}"
    eventually status_is .jobs '[]'
    gone "${ranks[@]}"
    all_clear
}

@test "kill -9 of the agent leaves nothing, and pinrun says what happened" {
    start_wrapped
    kill -KILL "$(agent_of job)"
    finishes 125 job
    one_message job.err agent
    all_clear
}

@test "kill -9 of pinrun and its agent together leaves nothing" {
    start_wrapped
    agent=$(agent_of job)
    kill -STOP "$agent" "${pid[job]}"
    kill -KILL "$agent" "${pid[job]}"
    all_clear
}

@test "kill -9 of pinrun also ends a rank's child in a session of its own" {
    start job pinrun sh -c 'setsid sh -c "echo escaped; exec sleep 300" & wait'
    running job 1
    kill -KILL "${pid[job]}"
    all_clear
}

@test "kill -9 of the job that started the daemon spares the daemon" {
    hold first 2
    hold second 2
    daemon=$(status_of .daemon.pid)
    kill -KILL -- "-${pid[first]}"
    eventually status_is '.jobs | length' 1
    status_is .daemon.pid "$daemon"
}

@test "the daemon keeps none of its starter's descriptors" {
    exits 0 sh -c 'pinrun true 2>&1 7>&1 | cat'
}

@test "after kill -9 of the daemon the job goes on, and the next job avoids its cores" {
    hold first 8
    before=$(status_of '.jobs[] | del(.seconds)')
    kill_daemon
    hold second 4
    distinct 12 "$(cpus_of first second)"
    mapfile -t ranks < <(pids_of first)
    alive "${ranks[@]}"
    status_is '.jobs[] | select(.ranks[7]) | del(.seconds)' "$before"
    empty first.err
    end first
    end second
    all_clear
}

@test "a job that ended while no daemon ran holds nothing" {
    hold job 12
    kill_daemon
    end job
    quietly pinrun -n 12 --when-full fail true
}

# The kernel releases a dying process's files from the highest down.
@test "a job's locks go before its lifeline, so that no later daemon takes them for another's" {
    hold job 1
    for process in "$(pids_of job)" "$(agent_of job)"; do
        find "/proc/$process/fd" -lname "$PIND_DIR/*" -printf '%f %l\n' | sort -n >files
        same "$(grep -Eo '(fifo|locks)$' files | xargs)" "fifo locks"
    done
}

@test "a hung daemon makes a job run unpinned, with one warning, and costs no core" {
    freeze_daemon
    exits 0 pinrun -n 2 echo ran
    has_lines 2 out
    one_message err 'daemon|pind' 'unpinned'
    kill -CONT "$frozen"
    all_clear
}

@test "a hung daemon does not keep a job from ending" {
    hold job 2
    freeze_daemon
    end job
    kill -CONT "$frozen"
    all_clear
}

@test "pinctl reports a hung daemon" {
    freeze_daemon
    start shutdown pinctl shutdown
    exits 1 pinctl status
    says err '^pinctl: .*answer'
    finishes 1 shutdown
}

@test "a daemon that cannot be started makes a job run unpinned, with one warning" {
    mkdir lonely
    cp "$BUILD/bin/pinrun" lonely/
    exits 0 env PATH=/nowhere lonely/pinrun -n 2 /bin/grep Cpus_allowed_list /proc/self/status
    same "$(cut -f2 out | xargs)" "$(mask_of $$) $(mask_of $$)"
    one_message err pind unpinned
}

@test "a PIND_DIR of another user is refused, and left as it was" {
    needs_root
    install -d -o 54321 -m 777 theirs
    PIND_DIR=$WORK/theirs exits 125 pinrun touch ran
    one_message err "$WORK/theirs" PIND_DIR
    PIND_DIR=$WORK/theirs exits 1 pinctl status
    says err "$WORK/theirs"
    [[ ! -e ran ]]
    same "$(ls -A theirs)" ""
}

@test "a PIND_TOPOLOGY that cannot be read is named" {
    PIND_TOPOLOGY=no-such.xml exits 1 pinctl status
    says err no-such.xml
}

@test "a second daemon for one folder refuses to start" {
    daemon=$(status_of .daemon.pid)
    exits '[1-9]' pind
    says err already
    status_is .daemon.pid "$daemon"
}
