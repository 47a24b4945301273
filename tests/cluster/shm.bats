#!/usr/bin/env bats
# What MPI libraries keep in /dev/shm while their ranks are in MPI_Init. Each host has its own.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

# Rank 0 of the program that follows stays in MPI_Init, until rank 1 finds the file NAME and fails.
STUCK=(sh -c '[ $PMI_RANK = 0 ] && exec "$1" hello; until [ -e "$0" ]; do sleep 0.02; done; exit 3')

# probe_of LIBRARY: sets `probe`.
probe_of() {
    [[ ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the libraries"
    probe=$BUILD/tests/mpi/$1/probe
}

# Those that have a size, on n2.
segments() {
    find "$RIG/n2/shm" -maxdepth 1 -type f -size +0 -printf '%f\n'
}

has_segments() {
    same "$(segments | wc -l)" "$1"
}

@test "a rank that fails while another is in MPI_Init leaves no file in /dev/shm" {
    for library in intel mvapich; do
        probe_of "$library"
        start job pinrun -hosts n2 -n 2 "${STUCK[@]}" "$library" "$probe"
        eventually has_segments 1
        touch "$library"
        finishes 3 job
        same "$(ls -A "$RIG/n2/shm")" ""
    done
}

@test "a head or an agent that is killed while a rank is in MPI_Init leaves no file" {
    probe_of intel
    for whom in --oldest --newest; do
        start job pinrun -hosts n2 -n 2 "${STUCK[@]}" never "$probe"
        eventually has_segments 1
        kill -KILL "$(pgrep "$whom" --runstates DRS --exact pinrun)"
        clear_on n2
        same "$(ls -A "$RIG/n2/shm")" ""
    done
}

@test "a job whose head, agent and ranks are all killed at once leaves no file" {
    probe_of intel
    start job pinrun -hosts n2 -n 2 "${STUCK[@]}" never "$probe"
    eventually has_segments 1
    mapfile -t launchers < <(pgrep --runstates DRS --exact pinrun)
    kill -STOP "${launchers[@]}"
    kill -KILL "${launchers[@]}"
    eventually shm_is_empty n2
    clear_on n2
}

@test "the files of another launcher's job that is in MPI_Init stay" {
    probe_of mvapich
    start job pinrun -hosts n2 -n 2 "${STUCK[@]}" go "$probe"
    eventually has_segments 1
    ours=$(segments)
    start other "$ROOT/tests/cluster/host" run n2 mpiexec.mpich -n 2 "${STUCK[@]}" never "$probe"
    eventually has_segments 2
    theirs=$(segments | grep -vx "$ours")
    touch go
    finishes 3 job
    same "$(ls -A "$RIG/n2/shm")" "$theirs"
}
