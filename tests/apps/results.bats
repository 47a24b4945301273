#!/usr/bin/env bats
# Applications give the same results under Pin's links as under their MPI library's own launcher.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load ../e2e/helpers

setup() {
    pin_setup
    real_machine 2
}

needs_program() {
    command -v "$1" >/dev/null || skip "needs $1: scripts/install-packages tests/apps/packages"
}

# same_under_both COMMAND...: it leaves the same file `results` with the library's own launcher as
# with Pin's links. Each run starts in an empty folder, and the files of Pin's run stay.
same_under_both() {
    pinctl shutdown
    OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 "$@"
    no_daemon
    mkdir own
    find . -mindepth 1 -maxdepth 1 ! -name own ! -name tmp ! -name pind -exec mv -t own {} +

    PATH=$BUILD/compat:$PATH "$@"
    [[ $(find "$PIND_DIR" -type s) ]] || fail "Pin launched nothing"
    [[ -s results ]] || fail "there are no results"
    diff own/results results
    all_clear
}

# water COMMAND...: -reprod keeps GROMACS from balancing by the clock, which changes the last digits.
water() {
    printf '%s\n' '#include "oplsaa.ff/forcefield.itp"' '#include "oplsaa.ff/spce.itp"' \
        '[ system ]' water '[ molecules ]' 'SOL 216' >topol.top
    exits 0 gmx grompp -c /usr/share/gromacs/top/spc216.gro -f "$BATS_TEST_DIRNAME/water.mdp"
    exits 0 "$@" -reprod
    exits 0 gmx energy <<<Potential
    grep -hv '^[#@]' energy.xvg confout.gro >results
    says results '^ +0\.200000 +-[0-9.]+$'
}

@test "GROMACS runs as mpirun -np 1 gmx_mpi mdrun -ntomp 2" {
    needs_program gmx_mpi
    same_under_both water mpirun -np 1 gmx_mpi mdrun -ntomp 2
    says md.log '^Using 1 MPI process' '^Using 2 OpenMP threads'
}

@test "GROMACS runs as mpirun -np 2 gmx_mpi mdrun" {
    needs_program gmx_mpi
    same_under_both water mpirun -np 2 gmx_mpi mdrun
    says md.log '^Using 2 MPI processes'
}

# silicon COMMAND...
silicon() {
    cp "$BATS_TEST_DIRNAME/silicon.in" .
    exits 0 "$@" <silicon.in
    says out 'JOB DONE'
    grep -E 'processor|division|total energy|highest occupied' out >results
    says results '^! +total energy += +-15\.[0-9]+ Ry'
}

@test "Quantum ESPRESSO runs as mpirun -np 2 pw.x -nk 2 -in FILE" {
    needs_program pw.x
    same_under_both silicon mpirun -np 2 pw.x -nk 2 -in silicon.in
    says results 'npool += +2$'
}

@test "Quantum ESPRESSO runs as mpirun -np 2 pw.x < FILE" {
    needs_program pw.x
    same_under_both silicon mpirun -np 2 pw.x
    says results 'R & G space division: .* 2$'
}

cavity() {
    cp -r "$BATS_TEST_DIRNAME"/cavity/* .
    exits 0 ./Allrun
    says log.icoFoam '^nProcs +: 2$' '^Finalising parallel run'
    cat 1/U 1/p >results
}

# Debian's package lacks RunFunctions, and so runParallel. conda-forge's brings its own MPICH.
@test "OpenFOAM runs as runParallel icoFoam" {
    export WM_PROJECT_DIR=${PIN_TEST_MPI_ROOT-}/openfoam
    [[ -d $WM_PROJECT_DIR ]] || skip "PIN_TEST_MPI_ROOT lacks openfoam, which .ci/run installs"
    PATH=$WM_PROJECT_DIR/bin:$PATH same_under_both cavity
}

spectrum() {
    quietly mpiexec -n 2 /usr/bin/python3 -m mpi4py "$BATS_TEST_DIRNAME/spectrum.py"
    cat out vector.bin >results
}

@test "mpi4py with numpy runs as mpiexec -n 2 python3 -m mpi4py SCRIPT" {
    /usr/bin/python3 -c 'import numpy' || skip "needs python3-numpy"
    same_under_both spectrum
    says out '^2 ranks: largest eigenvalue 201\.000000$'
}

project() {
    exits 0 cmake "$BATS_TEST_DIRNAME/ctest"
    says CMakeCache.txt "^MPIEXEC_EXECUTABLE:FILEPATH=$(command -v mpiexec)$"
    exits 0 env -u MAKEFLAGS cmake --build .
    exits 0 ctest -j 4 --output-on-failure
    grep 'tests passed' out | cat - ./*.sum >results
}

@test "CMake: ctest -j 4 runs more ranks than there are cores, and a test that must fail" {
    same_under_both project
    says results '^100% tests passed, 0 tests failed out of 5$' '^2 ranks: 500500$'
}
