#!/usr/bin/env bats
# One MPI library's files, variables and defaults must not govern another library's jobs.
# shellcheck disable=SC2154,SC2030,SC2031 # helpers.bash sets the variables; tests are apart

load helpers
load dialects

setup() {
    pin_setup
    export HOME=$WORK PATH=$BUILD/compat:$PATH
    mkdir .openmpi
    OPEN_MPI=$BUILD/tests/mpi/openmpi4/probe MPICH=$BUILD/tests/mpi/mpich4/probe
}

# has_ranks COUNT ARGUMENT...
has_ranks() {
    plan "${@:2}" && same "$(jq '.ranks | length' out)" "$1"
}

@test "Open MPI's parameter files count only for programs that link Open MPI" {
    behind_is mpirun.openmpi
    write .openmpi/mca-params.conf 'orte_default_dash_host = a'
    hosts_are a -n 1 "$OPEN_MPI"
    hosts_are a -n 1 -wdir "${OPEN_MPI%/*}" ./probe
    hosts_are "$(uname -n)" -n 1 "$MPICH"
    AS=mpirun hosts_are "$(uname -n)" -n 1 "$MPICH"
}

@test "Hydra's file of options counts only for programs that link a library with Hydra" {
    behind_is mpiexec.mpich
    write .mpiexec.hydra.conf '-hosts a'
    hosts_are a -n 1 "$MPICH"
    AS=mpiexec hosts_are "$(uname -n)" -n 1 "$OPEN_MPI"
}

@test "a program without MPI gets the files of the launcher behind the link, and none from pinrun" {
    write .openmpi/mca-params.conf 'orte_default_dash_host = a'
    write .mpiexec.hydra.conf '-hosts b'
    behind_is mpirun.openmpi
    AS=mpiexec hosts_are a -n 1 true
    hosts_are "$(uname -n)" -n 1 true
    behind_is mpiexec.mpich
    AS=mpirun hosts_are b -n 1 true
    hosts_are "$(uname -n)" -n 1 true
}

@test "one launcher's variable does not stop another library's job" {
    export I_MPI_OFFLOAD_DEVICES=0
    plan "$OPEN_MPI"
    plan "$MPICH"
    refused I_MPI_OFFLOAD_DEVICES true
    refused I_MPI_OFFLOAD_DEVICES -genv I_MPI_OFFLOAD_DEVICES 0 "$OPEN_MPI"
    unset I_MPI_OFFLOAD_DEVICES
    export OMPI_MCA_orte_xml_output=1
    plan "$MPICH"
    refused orte_xml_output "$OPEN_MPI"
}

@test "Intel MPI's variables count for a program that links it" {
    [[ ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the other libraries"
    I_MPI_OFFLOAD_DEVICES=0 refused I_MPI_OFFLOAD_DEVICES "$BUILD/tests/mpi/intel/probe"
    AS=mpiexec has_ranks 12 "$BUILD/tests/mpi/intel/probe"
}

@test "the variables that place ranks count for every library" {
    I_MPI_PIN_PROCESSOR_LIST=3,5 cpus_are '3 5' -n 2 "$OPEN_MPI"
    OMPI_MCA_rmaps_base_mapping_policy=core cpus_are '0 1' -n 2 "$MPICH"
}

@test "no file makes a sweep's failed task a success, or stops a sweep of plain processes" {
    write .openmpi/mca-params.conf 'orte_abort_on_non_zero_status = 0'
    behind_is mpirun.openmpi
    exits 0 mpirun -n 1 false
    exits 1 mpirun -n 1 --sweep 1..2 false
    write .openmpi/mca-params.conf 'orte_allocation_required = 1'
    quietly mpirun --sweep 1..2 true
}

@test "without -n, the links start as many ranks as the library's own launcher would" {
    for name in mpirun mpiexec; do
        AS=$name has_ranks 12 "$OPEN_MPI"
        AS=$name has_ranks 1 "$MPICH"
    done
    has_ranks 1 "$OPEN_MPI"
}

@test "a key's value may start with ~/" {
    write hosts a
    write .openmpi/mca-params.conf 'orte_default_hostfile = ~/hosts'
    hosts_are a -n 1 "$OPEN_MPI"
}

@test "opal_set_max_sys_limits sets the ranks' limits" {
    quietly mpirun -n 1 -mca opal_set_max_sys_limits stacksize:4194304,openfiles:200 \
        sh -c 'ulimit -s; ulimit -n'
    same "$(xargs <out)" '4096 200'
    refused stacksize -mca opal_set_max_sys_limits stacksise true
    refused 'a number or unlimited' -mca opal_set_max_sys_limits core:big true
}

@test "the links take Open MPI's -np 0 and its abbreviations, and pinrun does not" {
    export AS=mpirun
    has_ranks 3 -np 0 -H a:3 -qd --oversub --report-bind "$OPEN_MPI"
    cpus_are '0 1' -n 2 --map-by slot:oversub "$OPEN_MPI"
    cpus_are '0 6' -n 2 --map-by pack "$OPEN_MPI"
    cpus_are '0 6' --map-by ppr:1:skt "$OPEN_MPI"
    refused 'unknown option' --report- "$OPEN_MPI"
    refused 'give -n' -np 0 "$MPICH"
    AS='' refused 'unknown option' --oversub "$OPEN_MPI"
}
