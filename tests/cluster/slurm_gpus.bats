#!/usr/bin/env bats
# Jobs of a real Slurm that ask for GPUs. Each host has four, which are copies of /dev/null.
# shellcheck disable=SC2016,SC2154 # jobs expand their own variables; helpers.bash sets the rest

load helpers
load batch
load slurm

gpu_site() {
    batch_site n2 n3
    for card in {0..3}; do
        mknod "gpu$card" c 1 3
    done
    echo "Name=gpu Type=pretend File=$WORK/gpu[0-3]" >gres.conf
    NODE_HAS='Gres=gpu:pretend:4 RealMemory=4000' slurm_start GresTypes=gpu \
        SelectTypeParameters=CR_Core_Memory DefMemPerCPU=100
    install /dev/stdin cards <<'END'
#!/bin/sh
echo "$SLURMD_NODENAME $SLURM_LOCALID $CUDA_VISIBLE_DEVICES $ROCR_VISIBLE_DEVICES $SLURM_STEP_ID"
END
}

# as_under_srun EXPECTED OPTION...: EXPECTED is the cards of each rank, by host and local rank.
as_under_srun() {
    local job
    job=$(submit ana job 'mpirun ./cards >pin.$SLURM_JOB_ID; srun ./cards >srun.$SLURM_JOB_ID' -N2 "${@:2}")
    eventually job_is "$job" COMPLETED || fail "${*:2}: $(cat job.err)"
    empty job.err
    same "$(sort "pin.$job" | cut -d' ' -f-4)" "$(sort "srun.$job" | cut -d' ' -f-4)"
    same "$(sort "pin.$job" | cut -d' ' -f3 | xargs)" "$1"
    same "$(cut -d' ' -f5 "pin.$job" "srun.$job" | uniq | xargs)" '0 1'
}

@test "Slurm: ranks get the GPUs that srun gives its tasks, however the job asked, in one step" {
    gpu_site
    other=$(submit bo other 'exec sleep 300' -w n3 --gres=gpu:1)
    eventually job_is "$other" RUNNING
    as_under_srun '0,1,2,3 0,1,2,3 1 1' --ntasks-per-node=2 --gpus=5
    as_under_srun '0 1 1 2' --ntasks-per-node=2 --gpus-per-task=1
    as_under_srun '0,1 0,1 1,2 1,2' --ntasks-per-node=2 --gpus-per-node=2
    as_under_srun '0,1 1,2' --ntasks-per-node=1 --gpus-per-task=pretend:2 --cpus-per-gpu=2 --mem-per-gpu=200
    as_under_srun '0 0 1 1 1 1 2 2' --gres=gpu:2 --ntasks-per-gpu=2 --mem=1000
    as_under_srun '2 1 2 1' --ntasks-per-node=2 --gres=gpu:3 --gpu-bind=map_gpu:2,1
}

@test "Slurm: launches on some of a GPU job's hosts, and at the same time, have its cards there" {
    gpu_site
    job=$(submit ana job '
        pinrun -hosts n3 -n 1 sh -c "./cards >first; until test -s second; do sleep 0.1; done" &
        until test -s first; do sleep 0.1; done
        pinrun -hosts n3 -n 1 ./cards >second
        wait' -N2 --ntasks-per-node=2 --gpus=8)
    eventually job_is "$job" COMPLETED || fail "$(cat job.err)"
    empty job.err
    same "$(cut -d' ' -f1,3 first second | xargs)" 'n3 0,1,2,3 n3 0,1,2,3'
}

@test "Slurm: launches and sweep tasks that run at once in a job have different GPUs" {
    gpu_site
    install /dev/stdin meet <<'END'
#!/bin/sh
echo "$CUDA_VISIBLE_DEVICES" >>"$1"
until [ "$(wc -l <"$1")" = 2 ]; do sleep 0.05; done
END
    job=$(submit ana job '
        pinrun -n 1 ./meet launches & pinrun -n 1 ./meet launches; wait
        pinrun -n 1 --sweep 1..2 ./meet jobs
        pinrun --sweep 1..2 ./meet tasks' -N1 -n2 --gpus-per-task=1)
    eventually job_is "$job" COMPLETED || fail "$(cat job.err)"
    for file in launches jobs tasks; do
        same "$file $(sort "$file" | xargs)" "$file 0 1"
    done
}
