# Pretend machines with GPUs, and what their drivers say. NVIDIA's is tests/nvml/stand_in.c.
# shellcheck shell=bash
# shellcheck disable=SC2034,SC2154 # the test files and helpers.bash share the variables

# GPUs 0 to 3 of nvidia_machine.
CARDS=(0004:04:00.0 0004:05:00.0 0035:03:00.0 0035:04:00.0)

# NVML lists the cards backwards.
nvidia_machine() {
    recorded_machine power9-smt4-cpuless-numa
    export PIN_TEST_NVML=$WORK/nvml LD_LIBRARY_PATH=$WORK/nvml
    install -d -m 777 nvml
    cp "$PIND_TOPOLOGY" "$BUILD/tests/nvml/libnvidia-ml.so.1" nvml
    pretend "$WORK/nvml/${PIND_TOPOLOGY##*/}"
    printf '%s\n' "${CARDS[@]}" | tac >nvml/cards
}

# outsider NAME: starts a process of that name outside Pin.
outsider() {
    ln -sf "$(command -v sleep)" "$1"
    start "$1" "./$1" 300
    eventually grep -qxF "${1:0:15}" "/proc/${pid[$1]}/comm"
}

# use_gpu NAME ADDRESS...: an outsider that has a compute context on these cards until `end NAME`.
use_gpu() {
    local card
    outsider "$1"
    for card in "${@:2}"; do
        echo "${pid[$1]}" >>"nvml/$card.compute"
    done
}

# gpu_figures ADDRESS USED TOTAL BUSY_PERCENT
gpu_figures() {
    echo "${@:2}" >"nvml/$1.figures"
}
