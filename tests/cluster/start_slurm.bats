#!/usr/bin/env bats
# pinrun inside a job of a real Slurm. The users have no ssh keys.
# shellcheck disable=SC2016,SC2154 # jobs expand their own variables; helpers.bash sets the rest

load helpers
load batch
load slurm
load start

@test "Slurm: jobs that only say mpirun share no core, and deleting one leaves nothing" {
    batch_site n2 n3
    slurm_start "$(with_hooks)"
    write_program
    wide=$(submit ana wide 'mpirun ./program' -N2 --ntasks-per-node=8)
    running wide 16
    small=$(submit bo small 'mpirun ./program' -w n3 -n4)
    running small 4
    distinct 8 "$(cpus_on n2 wide.out)"
    distinct 12 "$(cpus_on n3 wide.out small.out)"
    reserved_on n3 "$wide ana 8,$small bo 4"
    same "$(front squeue --noheader --steps="$wide.0" -o '%j %N')" 'pinrun n[2-3]'
    empty wide.err
    front scancel "$wide"
    touch stop
    eventually job_is "$small" COMPLETED
    eventually job_is "$wide" CANCELLED
    nothing_left
}

@test "Slurm: variables that are meant for ranks neither multiply the agent nor garble its link" {
    batch_site n2 n3
    slurm_start
    cp "$BUILD/tests/mpi/openmpi4/probe" .
    head -c 300000 /dev/urandom >bytes
    job=$(submit ana job '
        export SRUN_CPUS_PER_TASK=1 SLURM_LABELIO=1 SLURM_STDINMODE=none SLURM_CPU_BIND=verbose,cores
        export SLURM_HINT=nomultithread SLURM_EXACT=1 SLURM_DISTRIBUTION=arbitrary
        set -e
        mpirun sh -c "echo \$PIN_RANK \$(hostname) \$PIN_CPUS \$SLURM_LABELIO \${OMP_NUM_THREADS-unset}" >where
        pinrun -hosts n3 -n 1 cat <bytes >copy
        mpirun -ppn 1 -n 2 ./probe' -N2 --ntasks-per-node=2 -c3)
    eventually job_is "$job" COMPLETED || fail "$(cat job.err)"
    empty job.err
    same "$(hosts_of where)" 'n2 n2 n3 n3'
    distinct 6 "$(cpus_on n3 where)"
    same "$(cut -d' ' -f4- where | uniq)" '1 unset'
    cmp bytes copy
    same "$(sort job.out)" $'rank 0 of 2\nrank 1 of 2'
}

@test "Slurm: the agent sees all of the job's CPUs where tasks are bound, and a refusal is explained" {
    batch_site n2 n3
    slurm_start TaskPlugin=task/affinity TaskPluginParam=Cores
    job=$(submit ana job '
        export SRUN_CPUS_PER_TASK=1
        mask="grep Cpus_allowed_list /proc/self/status"
        $mask >script
        srun -N1 -n1 -w n3 $mask >task
        pinrun -hosts n3 -n 1 $mask >agent
        pinrun -hosts n4 true 2>outside
        SLURM_JOB_ID=999 pinrun -hosts n3 true' -N2 --exclusive)
    eventually job_is "$job" FAILED
    one_message outside 'n4: .*Permission denied.*ssh-copy-id'
    one_message job.err 'n3: cannot start Pin there .*unset SLURM_JOB_ID'
    [[ $(<task) != "$(<script)" ]] || skip "one task's core is all that this machine has"
    same "$(<agent)" "$(<script)"
}
