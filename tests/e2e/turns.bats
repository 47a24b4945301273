#!/usr/bin/env bats
# Whom a launch waits for, and whom it shares with.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load moves
load system

setup() {
    pin_setup
    pretend 'core:2 pu:1'
}

serve() {
    needs_root
    share_programs
    install -D -t bin "$BUILD/tests/programs/threads"
    ln -s pinrun bin/mpirun
    BUSY=("$WORK/bin/threads" "$WORK/ana.threads")
    start daemon pind --system "$@"
    eventually says daemon.err serving
}

@test "beside its user's idle job, a link shares at once and says so" {
    hold big 2
    exits 0 "$BUILD/compat/mpirun" -n 1 true
    says err 'shares some with job'
    status_is '.jobs[0].seconds < 9' true
}

@test "six idle jobs under the links all run at once" {
    for name in a b c d e f; do
        start $name "$BUILD/compat/mpiexec" -n 2 "${HOLD[@]}"
    done
    for name in a b c d e f; do
        running $name 2
    done
    status_is '[.jobs[].seconds] | max < 9' true
}

@test "a link waits for a busy job, and shares once that is idle" {
    work big 1 pinrun --cpus-per-rank 2
    running big 1
    start late "$BUILD/compat/mpirun" -n 1 echo ran
    eventually status_is '.waiting[0].seconds >= 1' true
    use big 0
    finishes 0 late
    says late.err waiting shares
    status_is '.jobs[0].seconds < 9' true
}

@test "a link does not wait for its user's job that has run for a minute" {
    work big 1 pinrun --cpus-per-rank 2
    running big 1
    eventually status_is '.jobs[0].ranks[0].pid > 0' true
    kill_daemon
    for record in "$PIND_DIR"/claims/*.json; do
        jq -c '.since = ([.since - 60000, 0] | max)' "$record" >older && mv older "$record"
    done
    exits 0 "$BUILD/compat/mpirun" -n 1 true
    lacks err waiting
    says err shares
}

@test "under the system daemon a link waits for another user as long as that job is busy" {
    serve
    use ana 1
    start ana "${ANA[@]}" pinrun --cpus-per-rank 2 "${BUSY[@]}"
    running ana 1
    start bo "${BO[@]}" mpirun -n 1 "${HOLD[@]}"
    eventually status_is '.waiting[0].seconds >= 11' true
    use ana 0
    running bo 1
    says bo.err 'shares some with job.*54321'
    eventually says ana.err 'now shares cores with job.*54322'
    says daemon.err 'of 54322 shares cores with job .* of 54321'
}

@test "with --no-sharing-between-users, nobody shares with another user or borrows a guess" {
    serve --no-sharing-between-users
    use ana 0
    OMP_NUM_THREADS=2 start ana "${ANA[@]}" pinrun "${BUSY[@]}"
    running ana 1
    start bo "${BO[@]}" pinrun --when-full share "${HOLD[@]}"
    start link "${BO[@]}" mpirun -n 1 "${HOLD[@]}"
    exits 0 "${ANA[@]}" pinrun --when-full wait true # her own job may borrow
    end ana
    running bo 1 && running link 1
    lacks ana.err shar
    lacks daemon.err shares
}

@test "a link waits for a job that pauses between its bursts of work" {
    start big pinrun --cpus-per-rank 2 bash -c \
        'echo up; while :; do for ((i = 0; i < 30000; i++)); do :; done; sleep 0.1; done'
    running big 1
    eventually status_is '.jobs[0].seconds >= 2' true
    start late "$BUILD/compat/mpirun" -n 1 echo ran
    eventually status_is '.waiting[0].seconds >= 2' true
}

@test "under a limit on a user's cores, a guess is lowered and grown cores go to the next job" {
    pretend 'core:6 pu:1'
    serve --max-user-cores 2
    OMP_NUM_THREADS=4 exits 0 "${ANA[@]}" pinrun printenv PIN_CPUS
    same "$(expand "$(cat out)" | wc -l)" 2
    use ana 4
    start ana "${ANA[@]}" pinrun "${BUSY[@]}"
    running ana 1
    eventually wide ana 2
    as next 1 "${ANA[@]}"
    running next 1
    lacks next.err wait
    eventually wide ana 1
}

@test "where users are kept apart, a guess that was lent comes back before another user can take it" {
    serve --no-sharing-between-users
    use ana 0
    OMP_NUM_THREADS=2 start ana "${ANA[@]}" pinrun "${BUSY[@]}"
    running ana 1
    as own 1 "${ANA[@]}"
    running own 1
    as bo 1 "${BO[@]}"
    eventually says bo.err waiting
    end own
    eventually wide ana 2
    empty bo.out
}
