#!/usr/bin/env bats
# The daemon is killed before each system call in turn that it makes for a piece of work. Each time
# the work succeeds, no core is granted twice, and no claim or file is left.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load helpers

kill_at_each_step() {
    without_sanitizers # hundreds of daemons would take a minute to start
    PATIENCE=100 exits 0 python3 "$ROOT/tests/programs/kill_steps.py" "$1"
    (($(<out) > 3))
    echo "# $(<out) steps" >&3
}

@test "the daemon can be killed at each step of a grant" {
    kill_at_each_step grant
}

@test "the daemon can be killed at each step of a job's end" {
    kill_at_each_step end
}

@test "the daemon can be killed at each step of queueing a job" {
    kill_at_each_step ticket
}

@test "the daemon can be killed at each step of a grant to a waiting job" {
    kill_at_each_step turn
}

@test "the daemon can be killed at each step of a reservation" {
    kill_at_each_step reservation
}

@test "the daemon can be killed at each step of a reservation's change of size" {
    kill_at_each_step resize
}

@test "the daemon can be killed at each step of a release" {
    kill_at_each_step release
}

@test "the daemon can be killed at each step of a drain" {
    kill_at_each_step drain
}

@test "a new daemon renews the mark that keeps clients waiting while it replaces the socket" {
    mkdir -m 700 "$PIND_DIR"
    touch -d '2 hours ago' "$PIND_DIR/system"
    start daemon pind --system
    eventually says daemon.err serving
    same "$(find "$PIND_DIR/system" -mmin +60)" ''
}
