#!/usr/bin/env bats
# Moves with real masks and memory, on two NUMA nodes of CPUs 0-5 and 6-11.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load ../e2e/moves

all_masks() {
    local rank
    for rank in $(pids_of "$@"); do
        masks_of "$rank"
    done | xargs
}

have_all_cores() {
    distinct 12 "$(all_masks "$@")"
}

@test "of three jobs of six under mpirun, the two that are left have a core for each rank" {
    for name in first second third; do
        PIN_WHEN_FULL=share start $name "$BUILD/compat/mpirun" -np 6 "${HOLD[@]}"
        running $name 6
    done
    gone=second left=first
    [[ $(cpus_of third) == "$(cpus_of first)" ]] || gone=first left=second
    end "$gone"
    eventually have_all_cores "$left" third
}

@test "a rank that has to change its NUMA node takes its memory along, and gets new memory there" {
    hold fixed 1 --cpu-list 0
    hold others 11
    start mover pinrun --when-full share --map-by core bash -c \
        'trap "printf -v more %4194304s; touch grown" USR1; printf -v data %4194304s
        echo "$PIN_RANK $$ $PIN_CPUS"; while :; do sleep 0.2; done'
    running mover 1
    rank=$(pids_of mover)
    masks_are "$rank" 0
    exits 0 pinctl drain 1-5
    end others
    lies_on_node_1() {
        (($(mask_of "$rank") >= 6 && $(pages_on 1 "$rank") >= $1 && $(pages_on 0 "$rank") < 100))
    }
    eventually lies_on_node_1 1024
    kill -USR1 "$rank"
    eventually test -e grown
    lies_on_node_1 2048
}

@test "threads that bind themselves move CPU for CPU, later ones too, and keep their width" {
    hold fixed 4 --cpu-list 0-3
    hold others 8
    OMP_PROC_BIND=true OMP_NUM_THREADS=4 work job 2 pinrun --when-full share --map-by core
    running job 1
    rank=$(pids_of job)
    eventually masks_are "$rank" "0 1"
    end others
    eventually moved job 1
    use job 4
    are_on_new_cpus() {
        new=$(now_of job | xargs) && [[ $new != 0* ]] && masks_are "$rank" "$new"
    }
    eventually are_on_new_cpus
    lacks job.err 'left its claim'

    use job 0
    OMP_NUM_THREADS=4 work loose 0 pinrun
    running loose 1
    hold borrower 3
    wide loose 1
    masks_are "$rank" "$new"
}

@test "an OpenMP program under the links has a thread for each core, and halves for a second one" {
    work first 0 "$BUILD/compat/mpiexec.hydra" -n 2
    running first 2
    same "$(cut -d' ' -f4 first.out | xargs)" "6 6"
    use first 3
    work second 3 "$BUILD/compat/mpiexec.hydra" -n 2
    running second 2
    lacks second.err 'wait|shar'
    eventually have_all_cores first second
    wide first 6
}
