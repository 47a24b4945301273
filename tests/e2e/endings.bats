#!/usr/bin/env bats
# What must not be lost or left when a job, or its daemon, comes to an end.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

# A reader that takes nothing for longer than the limits under test, and then counts the lines.
LATE_READER=(bash -o pipefail -c '"$@" | { sleep 1.5; wc -l; }' -)

@test "a solver behind a wrapper script has time for its checkpoint" {
    cat >solver <<'END'
trap 'echo begun; until [ -e go ]; do sleep 0.02; done; sleep 0.5; echo written; exit' TERM
echo ready
while :; do sleep 0.02; done
END
    start job pinrun sh -c 'sh solver; echo never'
    running job 1
    kill -TERM "${pid[job]}"
    eventually says job.out begun
    touch go
    finishes 143 job
    says job.out written
}

@test "a filter that outlives its rank loses nothing to a slow reader" {
    quietly "${LATE_READER[@]}" pinrun bash -c 'seq 600000 > >(tac)'
    same "$(cat out)" 600000
}

@test "a job that ends within its time limit may be read after it" {
    quietly "${LATE_READER[@]}" pinrun --timeout 1 seq 100000
    same "$(cat out)" 100000
}

@test "a stalled stdout does not hide why the job ends" {
    start job bash -o pipefail -c \
        'pinrun --timeout 0.2 yes | { until [[ -e go ]]; do sleep 0.02; done; wc -l; }'
    eventually says job.err timeout
    touch go
    finishes 124 job
}

@test "output that cannot be written fails the job, also after a signal" {
    start job sh -c 'exec "$@" >/dev/full' - pinrun sh -c \
        'trap "echo result; exit 0" TERM; touch ready; while :; do sleep 0.02; done'
    eventually test -e ready
    kill -TERM "${pid[job]}"
    finishes 125 job
    says job.err 'No space'
}

@test "the folder of a launch inside a killed job is removed" {
    start job pinrun --cpus-per-rank 2 pinrun sh -c \
        'echo "$OMPI_MCA_osc_sm_backing_directory"; exec sleep 300'
    running job 1
    [[ -d $(cat job.out) ]]
    kill -KILL "${pid[job]}"
    eventually test ! -e "$(cat job.out)"
}

@test "a daemon whose files are deleted exits, and another takes over" {
    for file in socket claims; do
        daemon=$(status_of .daemon.pid)
        rm -r "${PIND_DIR:?}/$file"
        eventually gone "$daemon"
        quietly pinrun true
    done
}

@test "the first launch's topology variables do not reach the daemon" {
    unset PIND_TOPOLOGY
    expected=$(status_of '.cores | length')
    pinctl shutdown
    HWLOC_SYNTHETIC='core:97 pu:1' status_is '.cores | length' "$expected"
}

@test "a launch inside a rank takes no GPU that another job holds" {
    recorded_machine epyc-trento-8gpu-shuffled
    hold all 1 --gpus-per-rank 8
    exits 75 pinctl run --cores 2 -- pinrun --when-full fail --gpus-per-rank 1 true
    says err '1 GPU'
}

@test "freed GPUs are kept for a waiting job, but only as many cores as it needs" {
    recorded_machine epyc-trento-8gpu-shuffled
    hold long 1 --gpus-per-rank 1
    hold short 1 --gpus-per-rank 1 --cpus-per-rank 60
    queue large 1 --gpus-per-rank 8
    end short
    quietly pinrun --when-full fail -n 60 true
    exits 75 pinrun --when-full fail --gpus-per-rank 7 true
    end long
    running large 1
}

@test "a job that asks for ranks on every socket waits for a socket that is taken" {
    exits 75 pinrun --dry-run --topology "$TWO_BY_SIX" --busy 0-5 --map-by ppr:1:socket true
}

@test "a mapping on the command line replaces all of one from a variable" {
    export PRTE_MCA_rmaps_default_mapping_policy=pe-list=4,5 OMPI_MCA_rmaps_base_oversubscribe=1
    quietly pinrun -n 4 --map-by core printenv PIN_CPUS
    same "$(sort -n out | xargs)" "0 1 2 3"
    exits 125 pinrun -n 13 --map-by core:NOOVERSUBSCRIBE true
}
