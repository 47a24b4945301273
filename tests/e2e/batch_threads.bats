#!/usr/bin/env bats
# How wide ranks are in an OpenPBS job, whose OMP_NUM_THREADS nobody may have asked for.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # ranks expand their own variables; a test is a subshell

load helpers
load dialects

# job EXEC_HOST THREADS LINE...: the variables, node file and qstat of such a job.
job() {
    mkdir -p bin
    install /dev/stdin bin/qstat <<END
#!/bin/sh
printf 'Job Id: %s\n    exec_host = $1\n    exec_vnode = (a:ncpus=99)\n' "\$2"
END
    write nodes "${@:3}"
    export PBS_JOBID=7.a PBS_NODEFILE=nodes PBS_O_PATH=$WORK/bin NCPUS=$2 OMP_NUM_THREADS=$2
}

# attribute LINE: qstat shows that too.
attribute() {
    printf '%s\n' "printf '    $1\n'" >>bin/qstat
}

# widths_are EXPECTED OPTION...
widths_are() {
    local list widths=()
    plan "${@:2}" true && empty err || return
    for list in $(jq -r '.ranks[].cpus' out); do
        widths+=("$(expand "$list" | wc -l)")
    done
    same "${widths[*]}" "$1"
}

@test "under OpenPBS, ranks divide each host's chunks, and do not each take a whole one" {
    job 'a/0*8+b/0*8' 8 a a b b
    widths_are '4 4 4 4'
    I_MPI_PIN_DOMAIN=omp widths_are '4 4 4 4'
    widths_are '8 8' -npernode 1
    job 'a/0*4+a/1*2+\n\tb/0+b/1' 4 a.example a.example a.example b.example b.example
    widths_are '2 2 2 1 1'
    job 'a/0*6' 6 a
    widths_are 6
    widths_are '2 2 2' -n 3
}

@test "under OpenPBS, a launch on some of the slots leaves the others' cores to the next" {
    job 'a/0*8' 8 a a a a a a a a
    widths_are '1 1 1 1' -n 4
    widths_are 8 -n 1
}

@test "under OpenPBS, a thread count that the user asked for is followed" {
    job 'a/0*8' 3 a a
    widths_are '3 3'
    job 'a/0*8' 8 a a
    OMP_NUM_THREADS=2 widths_are '2 2'
    widths_are '1 1' --cpus-per-rank 1
    widths_are '2 2' -x OMP_NUM_THREADS=2
}

@test "without an answer from the OpenPBS server, ranks keep to what the job surely holds" {
    job 'a/0*4' 4 a a a a
    install /bin/false bin/qstat
    widths_are '1 1 1 1'
}

@test "ranks keep the thread count that OpenPBS set only if they have that many cores" {
    job 'localhost/0*4' 4 localhost localhost
    quietly pinrun sh -c 'echo "${OMP_NUM_THREADS-unset}"'
    same "$(xargs <out)" 'unset unset'
    job 'localhost/0*4' 4 localhost
    quietly pinrun printenv OMP_NUM_THREADS
    same "$(cat out)" 4
}

@test "under OpenPBS, threads that were asked for stay within the job's cores" {
    job 'a/0*4+b/0*4' 1 a a b b
    OMP_NUM_THREADS=6 widths_are '2 2 2 2'
    widths_are '6 6 6 6' --cpus-per-rank 6
}

@test "under OpenPBS, each rank is as wide as its own chunk says" {
    job 'a/0+b/0*8+c/0*8' 1 a b b c c
    attribute 'Resource_List.select = 1:ncpus=1:mpiprocs=1+2:ncpus=8:mpi\n\tprocs=2:ompthreads=4'
    widths_are '1 4 4 4 4'
    widths_are '1 4' -n 2
    widths_are '1 4 4' -npernode 1
    widths_are '1 4 4 4 4' -n 1 true : -n 4
    AS=mpirun widths_are '1 4 4 4 4' -np 5
    OMP_NUM_THREADS=2 widths_are '1 2 2 2 2'
    widths_are '1 1 1 1 1' --cpus-per-rank 1
    job 'a/0*8+b/0*3' 2 a a b b b
    attribute 'Resource_List.select = ncpus=8:mpiprocs=2:ompthreads=2+ncpus=3:mpiprocs=3'
    widths_are '2 2 1 1 1'
}

@test "under OpenPBS, chunks of different widths on one host keep them, and their own threads" {
    job 'localhost/0+localhost/1*8+localhost/2*2' 1 localhost localhost localhost localhost
    attribute 'Resource_List.select = 1:ncpus=1+1:ncpus=8:mpiprocs=2+ncpus=2'
    widths_are '1 4 4 2'
    widths_are '2 2 2 2 2' -n 5
    quietly pinrun sh -c 'echo "${OMP_NUM_THREADS-unset}"'
    same "$(sort -u out)" unset
}

@test "in an exclusive job, threads that were asked for are not kept to the job's slots" {
    job a/0 1 a
    OMP_NUM_THREADS=12 widths_are 1
    attribute 'Resource_List.place = scatter:excl'
    OMP_NUM_THREADS=12 widths_are 12
    job a/0 1 a
    unset NCPUS # as under Torque
    attribute 'node_exclusive = True'
    OMP_NUM_THREADS=12 widths_are 12
}
