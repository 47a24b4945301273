#!/usr/bin/env bats
# Real applications, started as their own manuals say, with the folder of links first on PATH.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load ../e2e/helpers

setup() {
    pin_setup
    real_machine 2
    PATH=$BUILD/compat:$PATH
}

needs_program() {
    command -v "$1" >/dev/null || skip "needs $1: scripts/install-packages tests/apps/packages"
}

# The running job has two ranks on different cores, and the kernel holds each of their threads,
# the MPI library's too, to its own rank's core.
threads_are_on_their_ranks_cores() {
    local process cpus thread
    status_is '[.jobs[].ranks[].cpus] | unique | length' 2
    while read -r process cpus; do
        printf '%s\n' "${cores[@]}" | grep -qxF "$cpus" || fail "$cpus is not one core"
        for thread in "/proc/$process/task/"*; do
            same "$(mask_of "${thread#/proc/}")" "$cpus"
        done
    done < <(status_of '.jobs[].ranks[] | "\(.pid) \(.cpus)"')
}

# lammps_melts COMMAND...: its input, in.melt, is a FIFO, so that it stays until told to quit.
lammps_melts() {
    local input=$BATS_TEST_DIRNAME/in.melt fifo
    needs_program lmp
    exits 0 lmp -in "$input" -log none
    mv energy serial-energy

    mkfifo in.melt
    exec {fifo}<>in.melt
    cat "$input" >&"$fifo"
    start lammps "$@"
    eventually test -s energy || fail "$(cat lammps.out lammps.err)"
    threads_are_on_their_ranks_cores
    echo quit >&"$fifo"
    finishes 0 lammps

    empty lammps.err
    says log.lammps 'on 2 procs for 100 steps with 864 atoms'
    same "$(<energy)" "$(<serial-energy)"
    all_clear
}

@test "LAMMPS runs as mpirun -np 2 lmp -in FILE" {
    lammps_melts mpirun -np 2 lmp -in in.melt
}

@test "LAMMPS runs as mpiexec -n 2 lmp < FILE" {
    INPUT=in.melt lammps_melts mpiexec -n 2 lmp
}

@test "HPC Challenge runs as mpirun -np 2 hpcc" {
    needs_program hpcc
    # The packaged input, on a grid of 1 x 2 ranks and large enough to be looked at while it runs.
    sed '/ Ps$/s/^2/1/; / Ns$/s/^1000/2500/' /usr/share/doc/hpcc/examples/_hpccinf.txt >hpccinf.txt

    start hpcc mpirun -np 2 hpcc
    eventually says hpccoutf.txt '^Begin of'
    threads_are_on_their_ranks_cores
    PATIENCE=300 finishes 0 hpcc

    empty hpcc.err
    says hpccoutf.txt '^Success=1$' '^CommWorldProcs=2$' '^HPL_npcol=2$'
    all_clear
}

# hybrid_runs RANKS THREADS CORES COMMAND...: every rank has so many threads, all of which the
# kernel holds to the so many cores that the rank was given. THREADS may be `cpus`, for one a CPU.
hybrid_runs() {
    local nranks=$1 nthreads=$2 ncores=$3 rank thread cpus given=() expected=()
    # shellcheck disable=SC2016 # for the rank's shell
    exits 0 "${@:4:$#-4}" sh -c 'echo "$PIN_CPUS" >"cpus.$PIN_RANK"; exec "$0"' "${@: -1}"
    for ((rank = 0; rank < nranks; rank++)); do
        cpus=$(<"cpus.$rank")
        given+=("$cpus")
        same "$(cores_within "$cpus")" "$ncores"
        [[ $2 != cpus ]] || nthreads=$(expand "$cpus" | wc -l)
        for ((thread = 0; thread < nthreads; thread++)); do
            expected+=("rank $rank thread $thread: CPUs $cpus")
        done
    done
    same "$(expand "${given[@]}" | uniq -d)" ""
    same "$(sort out)" "$(printf '%s\n' 'pi is 3.141592654' "${expected[@]}" | sort)"
}

cores_within() {
    printf '%s\n' "${cores[@]%%[,-]*}" | grep -cxF "$(expand "$1")"
}

hybrid() {
    echo "$BUILD/tests/mpi/$1/hybrid"
}

@test "MPI with OpenMP: OMP_NUM_THREADS gives a rank a core for each thread" {
    OMP_NUM_THREADS=2 hybrid_runs 1 2 2 mpirun -np 1 "$(hybrid openmpi4)"
    empty err
}

@test "MPI with OpenMP: by default a rank has one core, and a thread for each of its CPUs" {
    hybrid_runs 2 cpus 1 mpirun -np 2 "$(hybrid openmpi4)"
}

@test "MPI with OpenMP: Open MPI's --map-by with PE gives a rank a core for each thread" {
    hybrid_runs 1 2 2 mpirun -np 1 --map-by slot:PE=2 -x OMP_NUM_THREADS=2 "$(hybrid openmpi4)"
    empty err
}

@test "MPI with OpenMP: with Hydra's -bind-to core:N, a rank has a thread for each CPU" {
    hybrid_runs 1 cpus 2 mpiexec -n 1 -bind-to core:2 "$(hybrid mpich4)"
    empty err
}

@test "MPI with OpenMP: more threads than cores stay on their own rank's core" {
    hybrid_runs 2 3 1 mpiexec.hydra -n 2 -bind-to core -genv OMP_NUM_THREADS 3 "$(hybrid mpich4)"
}

@test "MPI with OpenMP: I_MPI_PIN_DOMAIN=omp gives a rank a CPU for each thread" {
    [[ ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name Intel MPI"
    hybrid_runs 1 2 2 mpirun -n 1 -genv OMP_NUM_THREADS 2 -genv I_MPI_PIN_DOMAIN omp \
        -genv I_MPI_PIN_CELL core "$(hybrid intel)"
    empty err
}
