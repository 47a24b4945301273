#!/usr/bin/env bats
# A terminal for a rank on another host.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load helpers
load ../e2e/tmux

@test "gdb on another host stops rank 1 at a breakpoint and at three interrupts, and the job ends" {
    open_shell
    ON_HOST='host run n2' debug_rank_1 "$BUILD/tests/mpi/openmpi4/probe" -hosts n1,n2
}
