#!/usr/bin/env bats
# Stacks under Yama, whose setting is the whole machine's.

load helpers

SCOPE=/proc/sys/kernel/yama/ptrace_scope

@test "an ordinary user gets stacks where only ancestors may trace, and the cure where nobody may" {
    echo 1 >$SCOPE
    start job "${AS_USER[@]}" pinrun --name job -n 2 sh -c 'echo ready; sleep 300; exit'
    running job 2
    eventually quietly "${AS_USER[@]}" pinctl stacks job
    says out '^ranks 0-1 '
    exits 134 "${AS_USER[@]}" pinrun --get-stack-traces -n 1 sh -c 'kill -ABRT $$'
    says err '^    kill$'

    echo 2 >$SCOPE
    exits 1 "${AS_USER[@]}" pinctl stacks job
    says out 'ptrace_scope is 2; ask root to set it to 1'
}
