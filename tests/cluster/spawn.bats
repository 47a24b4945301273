#!/usr/bin/env bats
# Where spawned ranks go. In batch jobs, the users have no ssh keys.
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

# spawn_logs_in_to HOSTS COUNT OPTION...: those of the first world come first.
spawn_logs_in_to() {
    rm -f logins
    PIN_RSH=$PWD/rsh pinrun "${@:3}" "$BUILD/tests/mpi/openmpi4/dynamic" spawn "$2" >out 2>err
    says out '^spawn works'
    same "$(cut -d' ' -f2 logins | xargs)" "$1"
}

@test "a spawn logs in only to the hosts that it needs" {
    make_logging_shell
    spawn_logs_in_to n2 1 -hosts n2,n1,n3,n4 -n 1
    says out '^child .* host=n1'
    spawn_logs_in_to 'n2 n3' 1 -hosts n1,n2,n3,n4 -ppn 1 -n 2 --cpus-per-rank 8
    says out '^child .* host=n3'
    empty err
}

@test "a spawn looks further when a host is taken, but not at hosts that its own job fills" {
    make_logging_shell
    hold neighbour 12 -hosts n3
    spawn_logs_in_to 'n2 n3 n4' 1 -hosts n1,n2,n3,n4 -ppn 1 -n 2 --cpus-per-rank 12
    says out '^child .* host=n4'
    spawn_logs_in_to n2 1 -hosts n1,n2 -ppn 1 -n 2 --cpus-per-rank 12
    says err 'spawned world 1: .*shar'
}
