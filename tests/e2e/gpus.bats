#!/usr/bin/env bats
# GPUs that are in use outside Pin.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load gpus
load system

SHOW=(sh -c 'echo "$CUDA_VISIBLE_DEVICES$ROCR_VISIBLE_DEVICES"')
STAY=(sh -c 'echo "$CUDA_VISIBLE_DEVICES$ROCR_VISIBLE_DEVICES"; exec sleep 300')

# A rank with a compute context on each of its cards. The holder is its child.
COMPUTE=(bash -c 'sleep 300 & for gpu in ${CUDA_VISIBLE_DEVICES//,/ }; do
    echo $! >>"nvml/$(tac nvml/cards | sed -n $((gpu + 1))p).compute"; done
    echo "$CUDA_VISIBLE_DEVICES"; trap "kill $!; wait; exit 143" TERM; wait')

setup() {
    pin_setup
    unset {CUDA,ROCR,HIP}_VISIBLE_DEVICES
    nvidia_machine
}

# gets GPUS [OPTION...]: a job that asks for as many gets these, without a word.
gets() {
    quietly pinrun --gpus-per-rank "$(expand "$1" | wc -l)" "${@:2}" "${SHOW[@]}" &&
        same "$(cat out)" "$1"
}

# waits NAME COUNT PATTERN: starts a job that has to wait for so many GPUs.
waits() {
    start "$1" pinrun --gpus-per-rank "$2" "${STAY[@]}"
    eventually says "$1.err" "$3"
}

looks_exceed() {
    (($(wc -l <nvml/calls) > $1))
}

# Waits until the drivers have been asked twice more, so that the first answer was acted on.
two_more_looks() {
    eventually looks_exceed $(($(wc -l <nvml/calls) + 1))
}

@test "a GPU in use outside Pin is passed over, whatever number NVML gives it" {
    use_gpu notebook "${CARDS[0]}"
    gets 1,2,3
    quietly pinrun --dry-run --json --gpus-per-rank 3 true
    same "$(jq -c '.ranks[0].gpus' out)" '[1,2,3]'
    exits 75 pinrun --when-full fail --gpus-per-rank 4 true
    one_message err "notebook \(pid ${pid[notebook]}, $(id -un)\) on GPU 0"
}

@test "a job waits for a GPU in use outside Pin, names the holder, and starts when it has gone" {
    use_gpu notebook "${CARDS[2]}"
    waits job 4 "waiting.*notebook \(pid ${pid[notebook]}, $(id -un)\) on GPU 2"
    kill_daemon
    two_more_looks
    empty job.out
    end notebook
    running job 1
    same "$(cat job.out)" 0,1,2,3
}

@test "a GPU that is taken outside Pin while a job waits is not granted, and the job keeps its place" {
    start first pinrun --gpus-per-rank 4 "${COMPUTE[@]}"
    running first 1
    waits second 4 'in the way: job '
    waits third 4 'in the way: job '
    lacks second.err pid
    use_gpu notebook "${CARDS[1]}"
    end first
    two_more_looks
    two_more_looks
    eventually status_is '[(.jobs | length), (.waiting | length)]' '[0,2]'
    empty second.out
    end notebook
    running second 1
    empty third.out
}

@test "a job that waits for a GPU in use outside Pin keeps no other job from the free ones" {
    use_gpu notebook "${CARDS[3]}"
    start first pinrun --gpus-per-rank 3 "${STAY[@]}"
    running first 1
    waits big 4 notebook
    end first
    exits 0 pinrun --gpus-per-rank 3 "${SHOW[@]}"
    same "$(cat out)" 0,1,2
}

@test "a display and an MPS server do not hold a GPU, but the server's clients do" {
    use_gpu gnome-shell "${CARDS[0]}"
    use_gpu nvidia-cuda-mps-server "${CARDS[@]}"
    gets 0,1,2,3
    outsider client
    echo "${pid[client]}" >"nvml/${CARDS[1]}.mps"
    gets 0,2,3
}

@test "a holder whose pid is another container's still holds its GPU" {
    echo '=4194305' >"nvml/${CARDS[0]}.compute"
    exits 75 pinrun --when-full fail --gpus-per-rank 4 true
    one_message err 'hidden here \(pid 4194305\) on GPU 0'
}

@test "--when-full share takes as few held GPUs as it must, and never another job's" {
    use_gpu notebook "${CARDS[0]}" "${CARDS[1]}"
    gets 2,3 --when-full share
    start sharer pinrun --when-full share --gpus-per-rank 3 "${STAY[@]}"
    running sharer 1
    says sharer.out '^[01],2,3$'
    one_message sharer.err "shares with notebook \(pid ${pid[notebook]}, [^)]*\) on GPU [01]$"
    start late pinrun --when-full share --gpus-per-rank 2 "${STAY[@]}"
    eventually says late.err 'waiting.*in the way: job '
    empty late.out
}

@test "under the links, a job that has stopped waiting for cores still waits for a held GPU" {
    use_gpu notebook "${CARDS[0]}"
    start job "$BUILD/compat/mpiexec" -n 1 -gpus-per-proc 4 "${STAY[@]}"
    eventually says job.err 'notebook.*GPUs are never shared'
    eventually grep -rqs '"when_full":"share"' "$PIND_DIR/claims" --include '*.json'
    two_more_looks
    empty job.out
    end notebook
    running job 1
}

@test "a nested job gets the GPUs on which the job around it computes" {
    quietly pinrun --gpus-per-rank 4 sh -c 'echo $$ >"nvml/$0.compute"
        pinrun --when-full fail --gpus-per-rank 4 "$@"' "${CARDS[0]}" "${SHOW[@]}"
    same "$(cat out)" 0,1,2,3
}

@test "a sweep leaves out a GPU in use outside Pin" {
    use_gpu notebook "${CARDS[0]}" "${CARDS[1]}" "${CARDS[3]}"
    exits 0 pinrun --sweep 1..4 --gpus-per-rank 1 "${SHOW[@]}"
    same "$(xargs <out)" '2 2 2 2'
}

@test "NVML is loaded neither by the daemon nor for a launch without GPUs" {
    quietly pinrun -n 2 true
    [[ ! -e nvml/calls ]]
    gets 0,1,2,3
    has_lines 1 nvml/calls
    lacks "/proc/$(status_of .daemon.pid)/maps" nvidia
}

@test "while NVML hangs, other launches run and a signal ends the job that asked" {
    echo hang >nvml/fault
    start job pinrun --gpus-per-rank 1 "${STAY[@]}"
    eventually test -s nvml/calls
    quietly pinrun true
    end job
    eventually gone "$(cat nvml/calls)"
}

@test "a job waits for a slow NVML, and then heeds it" {
    use_gpu notebook "${CARDS[0]}"
    echo hang >nvml/fault
    start job pinrun --when-full fail --gpus-per-rank 3 "${SHOW[@]}"
    eventually test -s nvml/calls
    quietly pinrun true
    rm nvml/fault
    finishes 0 job
    same "$(cat job.out job.err)" 1,2,3
}

@test "if NVML fails or crashes, the job runs with a warning" {
    echo 18 >nvml/fault
    exits 0 pinrun --gpus-per-rank 1 true
    one_message err 'cannot tell whether the GPUs are in use.*version mismatch'
    echo crash >nvml/fault
    exits 0 pinrun --gpus-per-rank 1 true
    one_message err 'cannot tell whether the GPUs are in use.*pind --gpu-use'
}

@test "a card that NVML may not open hides no other card's holder" {
    echo 4 >"nvml/${CARDS[3]}.error"
    use_gpu notebook "${CARDS[0]}"
    gets 1,2,3
}

@test "a failure of NVML does not free a GPU whose holder is still there" {
    use_gpu notebook "${CARDS[0]}"
    waits job 4 notebook
    echo 999 >nvml/fault
    two_more_looks
    empty job.out
    end notebook
    running job 1
}

@test "under the system daemon, one user's report of held GPUs does not hold up another user" {
    needs_root
    share_programs
    start daemon pind --system
    eventually says daemon.err serving
    mkdir false && cp nvml/cards false
    for card in "${CARDS[@]}"; do
        echo 1 >"false/$card.compute"
    done
    start ana "${ANA[@]}" env PIN_TEST_NVML="$WORK/false" pinrun --gpus-per-rank 4 "${STAY[@]}"
    eventually says ana.err 'waiting.*pid 1,'
    quietly "${BO[@]}" pinrun --gpus-per-rank 4 "${SHOW[@]}"
    status_is '[.gpus[].state] | unique' '["free"]'
}

# amd_card NODE BUS: a GPU in the pretend sysfs, whose id in KFD is 100 times NODE.
amd_card() {
    local node=sys/kfd/kfd/topology/nodes/$1
    mkdir -p "$node" "sys/drm/renderD$((127 + $1))/device"
    echo $(($1 * 100)) >"$node/gpu_id"
    printf '%s\n' 'cpu_cores_count 0' 'simd_count 240' "location_id $(($2 << 8))" 'domain 0' \
        "drm_render_minor $((127 + $1))" >"$node/properties"
}

# Sets AMD, the prefix that shows a command the pretend sysfs.
amd_machine() {
    needs_root
    recorded_machine epyc-naples-16l3-gpu-ib
    rm nvml/libnvidia-ml.so.1
    mkdir -p sys/kfd/kfd/topology/nodes/0
    printf '%s\n' 'cpu_cores_count 8' 'simd_count 0' >sys/kfd/kfd/topology/nodes/0/properties
    amd_card 1 0x13 && amd_card 2 0x23 && amd_card 3 0x53 && amd_card 4 0x73
    mkdir -p dev/dri && touch dev/dri/renderD{128..131} dev/null
    AMD=(unshare --mount sh -c 'mount --bind sys /sys/class && mount --bind /dev/null dev/null &&
        mount --rbind dev /dev && exec "$@"' -)
    pinctl free >/dev/null # starts the daemon outside
}

@test "an AMD GPU is held by a process with a queue or memory on it, and not by one that only opened KFD" {
    amd_machine
    outsider trainer && outsider idler
    local trainer=sys/kfd/kfd/proc/${pid[trainer]} idler=sys/kfd/kfd/proc/${pid[idler]}
    mkdir -p "$trainer/queues/0" "$idler/queues"
    echo 0 | tee {"$trainer","$idler"}/vram_{1,2,3,4}00 >/dev/null
    printf 100 >"$trainer/queues/0/gpuid"
    echo 4096 >"$trainer/vram_300"
    quietly "${AMD[@]}" pinrun --gpus-per-rank 2 "${SHOW[@]}"
    same "$(cat out)" 1,3
    start job "${AMD[@]}" pinrun --gpus-per-rank 4 "${STAY[@]}"
    eventually says job.err "trainer \(pid ${pid[trainer]}, root\) on GPU 0, trainer .* on GPU 2"
    rm -r "$trainer"
    running job 1
}

@test "the status shows each GPU's holders and figures, and tells a job's processes from others" {
    use_gpu notebook "${CARDS[0]}" "${CARDS[1]}"
    gpu_figures "${CARDS[0]}" 1024 17179869184 85
    start job pinrun --gpus-per-rank 1 "${COMPUTE[@]}"
    running job 1
    local claimed other
    claimed=$(cat job.out)
    other=$((5 - claimed))
    status_is '.gpus[0] | [.state, .name, .memory_used, .memory_total, .busy_percent]' \
        '["foreign","Tesla V100",1024,17179869184,85]'
    status_is '.gpus[1].foreign[] | [.pid, .command]' "[${pid[notebook]},\"notebook\"]"
    status_is ".gpus[$other] | [.state, .processes]" '["free",0]'
    status_is ".gpus[$claimed] | [.state, .processes, .foreign]" '["claimed",1,[]]'
    use_gpu intruder "${CARDS[claimed]}"
    status_is ".gpus[$claimed] | [.state, .foreign[].command]" '["claimed","intruder"]'
}

@test "the status does not take a sweep's task for a foreign process on its GPU" {
    start sweep pinrun --sweep 1..1 --gpus-per-rank 4 sh -c \
        'echo $$ >"nvml/$0.compute"; exec sleep 300' "${CARDS[0]}"
    eventually status_is '.gpus[0].processes' 1
    status_is '.gpus[0] | [.state, .foreign]' '["claimed",[]]'
}

@test "pinctl run and libpin wait for a GPU in use outside Pin" {
    local client=$BUILD/tests/programs/client
    use_gpu notebook "${CARDS[0]}"
    quietly pinctl run --gpus 3 -- "${SHOW[@]}"
    same "$(cat out)" 1,2,3
    exits 2 "$client" gpus=4 claim=1
    says err "notebook \(pid ${pid[notebook]}, "
    start waiter "$client" gpus=4 wait=1
    eventually status_is '.waiting | length' 1
    end notebook
    finishes 0 waiter
}

@test "a program that claims through libpin is not kept from a GPU by its own context" {
    quietly sh -c 'echo $$ >"nvml/$0.compute"; exec "$@"' "${CARDS[0]}" \
        "$BUILD/tests/programs/client" gpus=4 claim=1
}
