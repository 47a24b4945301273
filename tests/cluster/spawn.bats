#!/usr/bin/env bats
# Spawning inside batch jobs, where the users have no ssh keys.
# shellcheck disable=SC2016,SC2154 # jobs expand their own variables; helpers.bash sets the rest

load helpers
load batch
load slurm
load start

# Each parent leaves room for one child on its host.
SCRIPT='pinrun -n 2 -ppn 1 ./dynamic spawn 2'

fills_the_allocation() {
    eventually says "$1.out" '^spawn works'
    says "$1.out" '^parent .* universe=4 ' '^child .* host='{n2,n3}
    distinct 2 "$(sed -n 's/.* host=n2 cpus=//p' "$1.out")"
    distinct 2 "$(sed -n 's/.* host=n3 cpus=//p' "$1.out")"
    empty "$1.err"
}

@test "Slurm: spawned ranks take the rest of the allocation" {
    batch_site n2 n3
    slurm_start "$(with_hooks)"
    cp "$BUILD/tests/mpi/openmpi4/dynamic" .
    job=$(submit ana job "$SCRIPT" -N2 --ntasks-per-node=2)
    fills_the_allocation job
    eventually job_is "$job" COMPLETED
    nothing_left
}

@test "Torque: spawned ranks take the rest of the allocation" {
    batch_site n2 n3
    cp "$BUILD/tests/mpi/openmpi4/dynamic" .
    export PBS_HOOKS=$HOOKS/torque PRETEND_PBS=$WORK/pbs
    "$ROOT/tests/cluster/pbs" install
    start mom "$ROOT/tests/cluster/pbs" serve
    start 1.n1 "$ROOT/tests/cluster/pbs" run 1.n1 ana \
        "PATH=$PREFIX/bin:\$PATH; cd \$PBS_O_WORKDIR; $SCRIPT" n2:2 n3:2
    fills_the_allocation 1.n1
    finishes 0 1.n1
    nothing_left
}
