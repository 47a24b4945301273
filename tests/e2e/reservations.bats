#!/usr/bin/env bats
# Batch jobs that are suspended or moved, and ranks that start outside their batch job.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; the helpers set the rest

load helpers
load doctor

teardown() {
    leave_isolation
}

# batch_job NAME PREFIX...: a busy process that has entered the reservation.
batch_job() {
    start "$1" "${INSIDE[@]}" "${@:2}" pinctl enter "$1" -- "${SPIN[@]}"
    running "$1" 1
}

# two_jobs USER: Ana's job on the first core, and that user's on the second.
two_jobs() {
    isolate
    pinctl reserve 1.n1 --user 54321 --cpus "$first"
    pinctl reserve 2.n1 --user "$1" --cpus "$second"
}

@test "a batch job gets the cores of one that is suspended, and not of one that runs or sleeps" {
    needs_root
    share_programs
    start daemon pind --system
    eventually says daemon.err serving
    pinctl reserve 1 --user 54321 --cores 4
    suspended=$(pinctl reserve 2 --user 54322 --cores 8)
    start 1 "${ANA[@]}" pinctl enter 1 -- sh -c 'echo up; exec sleep 300'
    start 2 "${BO[@]}" pinctl enter 2 -- sh -c 'setsid sleep 300 & echo up; wait'
    running 1 1
    running 2 1
    kill -STOP "${pid[2]}"
    eventually in_state T "${pid[2]}"
    eventually in_state S "$(pgrep -P "${pid[2]}")"
    third=$(pinctl reserve 3 --user root --cores 4)
    fourth=$(pinctl reserve 4 --user root --cores 4)
    same "$(expand "$third" "$fourth")" "$(expand "$suspended")"
}

@test "a batch job on a full host gets the cores of one that has no process there" {
    needs_root
    start daemon pind --system
    eventually says daemon.err serving
    pinctl reserve 1 --user root --cores 4
    empty=$(pinctl reserve 2 --user root --cores 8)
    start 1 pinctl enter 1 -- "${HOLD[@]}"
    running 1 1
    same "$(pinctl reserve 3 --user root --cores 8)" "$empty"
}

# stop NAME: suspends a job that batch_job started.
stop() {
    kill -STOP -- "-${pid[$1]}"
    eventually status_is ".jobs[] | select(.job == \"$1\").stopped" true
}

# bats test_tags=alone
@test "a batch job that resumes under another gets a core that is suspended, and then one that is free" {
    isolate
    one=$(pinctl reserve 1 --user 54321 --cores 1)
    batch_job 1 "${ANA[@]}"
    two=$(pinctl reserve 2 --user 54322 --cores 1)
    batch_job 2 "${BO[@]}"
    stop 1
    same "$(pinctl reserve 3 --user 54322 --cores 1)" "$one"
    start 3 "${INSIDE[@]}" "${BO[@]}" pinctl enter 3 -- pinrun -n 1 "${SPIN[@]}"
    running 3 1
    stop 2
    kill -CONT -- "-${pid[1]}"
    eventually bound_to "$two" "$(pids_of 3)"
    bound_to "$one" "$(pids_of 1)"
    kill -KILL -- "-${pid[1]}"
    pinctl release 1
    eventually bound_to "$one" "$(pids_of 3)"
    bound_to "$two" "$(pids_of 2)"
    finds ''
}

# bats test_tags=alone
@test "a batch job that changes its CPUs takes its processes along, and leaves another user's" {
    isolate
    pinctl reserve 1 --user 54321 --cpus "$first"
    start 1 "${INSIDE[@]}" "${ANA[@]}" pinctl enter 1 -- sh -c '
        (setsid sleep 300 & echo 0 $!); sleep 300 & echo 1 $!; echo 2 $$; wait'
    running 1 3
    spin other "$first" "${BO[@]}"
    pinctl reserve 1 --user 54321 --cpus "$second"
    for process in $(pids_of 1); do
        bound_to "$second" "$process"
    done
    bound_to "$first" "$(pids_of other)"
}

# bats test_tags=alone
@test "pind moves a rank that ssh started off another job, but not root's, Pin's or a stranger's" {
    two_jobs 54322
    rank roots "$first"
    rank strangers "$first" setpriv --reuid 54323 --regid 54323 --clear-groups
    install -d -o 54322 -m 700 bo
    start pins "${INSIDE[@]}" "${BO[@]}" env PIND_DIR="$WORK/bo/pind" TMPDIR="$WORK/bo" \
        taskset -c "$first" pinrun --when-full share -n 1 "${SPIN[@]}"
    running pins 1
    rank stray "$first" "${BO[@]}"
    eventually bound_to "$second" "$(pids_of stray)"
    says daemon.err "moved process $(pids_of stray) .* job 2.n1"
    for name in roots strangers pins; do
        bound_to "$first" "$(pids_of $name)"
    done
    exits 1 "${INSIDE[@]}" pinctl doctor --json
    says out "pid $(pids_of pins) [^\"]*user 54322[^\"]*job 1.n1 .user 54321"
}

# bats test_tags=alone
@test "pind moves a rank that ssh started from its user's full batch job to the one with room" {
    two_jobs 54321
    batch_job 1.n1 "${ANA[@]}"
    rank stray "$first" "${ANA[@]}"
    eventually bound_to "$second" "$(pids_of stray)"
    bound_to "$first" "$(pids_of 1.n1)"
}

# bats test_tags=alone
@test "the doctor names a rank on another job's core, and repin moves it into its reservation" {
    two_jobs root
    batch_job 1.n1 "${ANA[@]}"
    batch_job 2.n1
    rank stray "$first"
    finds stray
    says out 'job 1.n1 .user 54321.*job 2.n1'
    follow_advice
    bound_to "$second" "$(pids_of stray)"
    bound_to "$first" "$(pids_of 1.n1)"
}

# bats test_tags=alone
@test "of its user's batch jobs, repin moves a rank to the one that its environment names" {
    two_jobs 54321
    rank stray "$first" "${ANA[@]}" env PBS_JOBID=2.n1
    repin 0
    bound_to "$second" "$(pids_of stray)"
}

# bats test_tags=alone
@test "the doctor names two users' jobs on one core, and that they stay beside a free one" {
    isolate
    pinctl reserve 1.n1 --user 54321 --cpus "$first"
    pinctl reserve 2.n1 --user 54322 --cpus "$first"
    finds 'two-users unmoved'
    says out "job 1.n1 .user 54321. and job 2.n1 .user 54322. share CPUs? $first; free: CPUs? $second"
    pinctl reserve 3.n1 --user 54322 --cpus "$second"
    finds two-users
    pinctl release 2.n1
    finds ''
}

# bats test_tags=alone
@test "a reservation leaves out the CPUs of isolcpus, unless it names them" {
    isolate
    echo "$first" >isolated
    "${INSIDE[@]}" mount --bind isolated /sys/devices/system/cpu/isolated
    exits 0 pinctl reserve 1.n1 --user 54321 --cores 2
    same "$(<out)" "$second"
    says err "asks for 2 slots, but this node has 1 without"
    pinctl release 1.n1
    mkdir -p mom_priv/jobs
    PBS_HOME=$WORK quietly pinctl hook openpbs begin --exclusive --slots 1 2.n1 54321
    status_is '[.jobs[].cpus]' "[\"$second\"]"
    quietly pinctl reserve 3.n1 --user 54321 --cpus "$first"
    same "$(<out)" "$first"
}
