#!/usr/bin/env bats
# Memory, GPUs and the favour, as pinctl shows them.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; the helpers set the rest

load helpers
load gpus

# prints COMMAND PATTERN...
prints() {
    quietly pinctl "$1" && says out "${@:2}"
}

@test "status and metrics show the host's memory, and the claims of jobs and waiters" {
    hold job 8 --mem-per-rank 8M
    queue waiter 6 --mem-per-rank 8M
    prints status '^Memory: [0-9.]+ .iB of [0-9.]+ .iB available, 64(\.0)? MiB claimed' \
        '^A .* 64(\.0)? MiB$' '^1 .* 6 +48(\.0)? MiB '
    prints metrics '^pin_memory_claimed_bytes 67108864$' '^pin_memory_available_bytes [1-9][0-9]+$'
    kill -STOP "${pid[waiter]}"
    eventually prints status '^1 .* stopped$'
}

# bats test_tags=alone
@test "status says why a user's daemon does not favour jobs, and metrics that it does not" {
    real_machine
    pinctl shutdown
    start daemon pind --no-favour
    eventually says daemon.err serving
    prints status '^Jobs are not favoured over other programs: .*--no-favour'
    prints metrics '^pin_favour_info\{mode="none"\} 1$' '^pin_favoured_jobs 0$'
}

@test "status, metrics and doctor show who uses each GPU, and a claimed one that stands idle" {
    nvidia_machine
    export SYSFS_PATH=$WORK
    for card in "${CARDS[@]}"; do
        gpu_figures "$card" 0 $((16 << 30)) 0
    done
    start job pinctl run --gpus 1 -- "${HOLD[@]}"
    running job 1
    gpu=$(status_of '.jobs[0].gpus')
    use_gpu $'note"\e[2J' "${CARDS[3]}"
    gpu_figures "${CARDS[3]}" $((3 << 30)) $((16 << 30)) 40
    eventually prints status '^ +3 +foreign +40 +3.0/16 GiB .* pid [0-9]+ \(note"\?\[2J' \
        "^ +$gpu +claimed, idle +0 .* A$"
    prints metrics '^pin_gpus\{state="free"\} 2$' '^pin_gpus\{state="foreign"\} 1$' \
        '^pin_idle_claimed_gpus 1$' '^pin_gpu_busy_ratio\{gpu="3"\} 0.4$' \
        '^pin_gpu_memory_used_bytes\{gpu="3"\} 3221225472$'
    exits 1 pinctl doctor
    says out '^A claimed GPU stands idle' "GPU $gpu of job .*: no process has opened it"

    gpu_figures "${CARDS[gpu]}" 0 $((16 << 30)) 90
    quietly pinctl doctor
    use_gpu intruder "${CARDS[gpu]}"
    exits 1 pinctl doctor --json
    same "$(jq -c '.findings[] | [.kind, .processes[].pid]' out)" "[\"shared-gpu\",${pid[intruder]}]"
}
