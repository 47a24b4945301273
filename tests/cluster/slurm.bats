#!/usr/bin/env bats
# Pin's hooks under a real Slurm.
# shellcheck disable=SC2016,SC2154 # jobs expand their own variables; the helpers set the rest

load helpers
load batch
load slurm

# Makes ./program, an MPI program whose ranks then print "RANK HOST CPUS" and stay.
make_program() {
    cp "$BUILD/tests/mpi/openmpi4/probe" .
    printf '%s\n' '#!/bin/sh' './probe >>"$SLURM_JOB_ID.hello" || exit' "${HOLD[2]}" |
        install /dev/stdin program
}

# inside HOST JOB FILE: the ranks that printed there have exactly the job's CPUs on that host.
inside() {
    same "$(expand "$(cpus_on "$1" "$3")")" "$(expand "$(cpus_reserved "$1" "$2")")"
}

@test "Slurm: jobs of 2x8 and 1x4 tasks share no core, and a deleted job leaves nothing" {
    batch_site n2 n3
    slurm_start "$(with_hooks)"
    make_program
    wide=$(submit ana wide 'mpirun ./program' -N2 --ntasks-per-node=8)
    small=$(submit bo small 'mpirun ./program' -N1 -n4 -w n3)
    PATIENCE=60 running wide 16
    running small 4
    says "$wide.hello" 'of 16$'
    says "$small.hello" 'of 4$'
    distinct 8 "$(cpus_on n2 wide.out small.out)"
    distinct 12 "$(cpus_on n3 wide.out small.out)"
    reserved_on n2 "$wide ana 8"
    reserved_on n3 "$wide ana 8,$small bo 4"
    inside n2 "$wide" wide.out
    inside n3 "$wide" wide.out
    inside n3 "$small" small.out
    host run n3 pinctl status >picture
    says picture " $wide +ana .*batch job" " $small +bo .*batch job"

    front scancel "$wide"
    eventually job_is "$wide" CANCELLED
    same "$(pgrep --list-full --runstates DRST --uid ana)" ""
    reserved_on n2 ""
    reserved_on n3 "$small bo 4"
    front scancel "$small"
    clear_on n2 n3
}

@test "Slurm: each host reserves its part of an uneven job, and only dead jobs lose theirs" {
    batch_site n2 n3
    slurm_start "$(with_hooks)"
    host run n3 pinctl reserve 999 --user bo --cores 12 # its Epilog never came
    idle=$(submit ana idle 'exec sleep 300' -N2 -n13 --distribution=block)
    eventually reserved_on n2 "$idle ana 12"
    eventually reserved_on n3 "$idle ana 1"
    # The idle job has no process on n3, and suspended it has none that runs.
    eventually front scontrol suspend "$idle"
    next=$(submit bo next 'exec sleep 300' -w n3 -n2)
    eventually reserved_on n3 "$idle ana 1,$next bo 2"
}

@test "Slurm: an exclusive job has the whole host, and a later job gets a suspended one's cores" {
    batch_site n2
    slurm_start "$(with_hooks)"
    alone=$(submit ana alone 'exec sleep 300' -w n2 -n1 --exclusive)
    eventually reserved_on n2 "$alone ana 12"
    front scancel "$alone"
    runs=$(submit ana runs 'echo up; exec sleep 300' -w n2 -n4)
    running runs 1
    paused=$(submit bo paused 'echo up; exec sleep 300' -w n2 -n8)
    running paused 1
    front scontrol suspend "$paused"
    eventually pgrep --runstates T --uid bo
    next=$(submit ana next 'echo up; exec sleep 300' -w n2 -n8)
    eventually says next.out up
    same "$(cpus_reserved n2 "$next")" "$(cpus_reserved n2 "$paused")"
    distinct 12 "$(cpus_reserved n2 "$next")" "$(cpus_reserved n2 "$runs")"
}

@test "Slurm: on real cores a job's script and tasks are bound, and it hears once of sharing" {
    unset PIND_TOPOLOGY
    batch_site n2
    slurm_start "$(with_hooks)"
    serve n2 outside pinrun -n "$(nproc)" sleep 300
    eventually status_on n2 '.jobs | length' 1
    mask='grep Cpus_allowed_list /proc/self/status'
    job=$(submit ana job "$mask; srun $mask; exec sleep 300" -w n2 -n1)
    running job 3
    says job.out "^pinctl: job $job shares cores"
    same "$(cut -sf2 job.out | xargs)" "$(cpus_reserved n2 "$job") $(cpus_reserved n2 "$job")"
}

@test "where Slurm binds tasks itself, its choice of CPUs is adopted" {
    batch_site n2 n3
    slurm_start "$(with_hooks)" TaskPlugin=task/affinity
    job=$(submit ana job 'exec sleep 300' -w n2 -n3)
    eventually status_on n2 '[.jobs[].enforcement]' '["batch"]'
    front scontrol --details show job "$job" >details
    says details "Nodes=n2 CPU_IDs=$(cpus_reserved n2 "$job") "
}

@test "Slurm: with pind stopped, hung or absent, jobs start and no node goes down" {
    batch_site n2
    slurm_start "$(with_hooks)"
    host run n2 pinctl shutdown
    job=$(submit ana absent 'srun hostname' -N2)
    eventually job_is "$job" COMPLETED
    same "$(sort absent.out absent.err | xargs)" "n2 n3"

    start_pind n2
    host run n2 kill -STOP "$(pind_on n2)"
    job=$(submit ana hung hostname -w n2)
    PATIENCE=60 eventually job_is "$job" COMPLETED
    same "$(cat hung.out hung.err)" n2
    eventually nodes_are idle
}
