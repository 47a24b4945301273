#!/usr/bin/env bats
# The solver and the demo in examples/.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load ../e2e/helpers

setup() {
    pin_setup
    halo=$BUILD/tests/mpi/openmpi4/halo
}

# demo [WRAPPER...]: sets `under_pinrun` to the CPUs of that half's jobs.
demo() {
    local before
    before=$(echo /tmp/pin-demo.*)
    exits 0 "$@" "$ROOT/examples/demo" "$BUILD/bin" "$halo"
    same "$(grep -c 'us per step, .* result correct$' out)" 4
    says out '^A step takes [0-9.]+ times as long'
    under_pinrun=$(sed -n '/^pinrun/,$s/.* on CPUs \(.*\):.*/\1/p' out | tr -d '|')

    same "$(echo /tmp/pin-demo.*)" "$before"
    same "$(ls -A "$TMPDIR")" ""
    eventually no_process_left
}

@test "the example solver gets the exact answer on one, two and three ranks" {
    for nranks in 1 2 3; do
        quietly pinrun -n "$nranks" "$halo" 101
        says out "^CPUs [0-9,-]+( \| [0-9,-]+){$((nranks - 1))}: .* 101 steps, result correct$"
    done
}

@test "the example solver refuses a limit that is no number" {
    exits 2 "$halo" 10x
    says err '^usage'
}

@test "the demo's two jobs get different cores from pinrun" {
    real_machine 2
    demo
    empty err
    same "$(wc -l <<<"$under_pinrun")" 2
    same "$(expand "$under_pinrun" | uniq -d)" ""
}

@test "the demo works on a single core" {
    real_machine 1
    demo taskset -c "${cores[0]}"
    same "$(uniq <<<"$under_pinrun")" "${cores[0]}"
    says out 'only one core'
}
