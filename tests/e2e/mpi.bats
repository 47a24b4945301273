#!/usr/bin/env bats
# One MPI program under each of the six libraries, with no option to name the library.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

setup() {
    pin_setup
    probes=("$BUILD"/tests/mpi/{openmpi4,mpich4}/probe)
    if [[ ${PIN_TEST_MPI_ROOT-} ]]; then
        probes+=("$BUILD"/tests/mpi/{openmpi5,mpich5,mvapich,intel}/probe)
    fi
}

teardown() {
    echo "${probe:+last program: $probe}"
    pin_teardown
}

# shared_files PID: what the process has mapped from /dev/shm.
shared_files() {
    grep -o '/dev/shm/[^ ]*$' "/proc/$1/maps"
}

# bats test_tags=alone
@test "an MPI program runs as one job, with a core for each rank by the kernel's account" {
    real_machine 2
    for probe in "${probes[@]}"; do
        exits 0 pinrun -n 2 "$probe" masks
        says out '^rank=0 size=2 local=2 ' '^rank=1 size=2 local=2 '
        same "$(sed 's/.*cpus=//' out | sort -u | grep -cxF "${cores[@]/#/-e}")" 2
        all_clear
    done
}

@test "MPI ranks exchange the right data, and pinrun is silent" {
    for probe in "${probes[@]}"; do
        exits 0 pinrun -n 3 "$probe" alltoall
        lacks err '^pinrun' # a library may have remarks of its own on the host's network
        same "$(cat out)" "alltoall of 3 ranks: 0 wrong"
        all_clear
    done
}

@test "segments make one MPI job, also behind a wrapper script" {
    for probe in "${probes[@]}"; do
        exits 0 pinrun -n 1 "$probe" masks : -n 1 sh -c '"$0" masks; true' "$probe"
        says out '^rank=0 size=2 local=2 appnum=0 ' '^rank=1 size=2 local=2 appnum=1 '
        all_clear
    done
}

@test "MPI_Abort's code becomes the exit status" {
    for probe in "${probes[@]}"; do
        exits 17 pinrun -n 2 "$probe" abort 17
        one_message err '^pinrun: .*rank 1.*abort'
        all_clear
    done
}

@test "a crashed rank ends the job" {
    for probe in "${probes[@]}"; do
        exits 139 pinrun -n 2 "$probe" crash
        one_message err '^pinrun: .*rank 1.*(SEGV|segmentation)'
        all_clear
    done
}

@test "a rank that leaves before MPI_Init ends the job" {
    for probe in "${probes[@]}"; do
        exits 1 pinrun -n 2 "$probe" leave-before
        one_message err '^pinrun: .*rank 1.*MPI_Init'
        all_clear
    done
}

@test "a rank that leaves without MPI_Finalize ends the job" {
    for probe in "${probes[@]}"; do
        exits 1 pinrun -n 2 "$probe" leave-after
        one_message err '^pinrun: .*rank 1.*MPI_Finalize'
        all_clear
    done
}

@test "kill -9 of pinrun leaves no MPI rank and no file" {
    for probe in "${probes[@]}"; do
        start job pinrun -n 2 "$probe" hold
        running job 2
        mapfile -t made < <(shared_files "$(pids_of job | head -n 1)")
        kill -KILL "${pid[job]}"
        eventually no_process_left
        for path in "${made[@]}"; do
            [[ ! -e $path ]] || fail "$path is left"
        done
        all_clear
        same "$(ls -A "$TMPDIR")" ""
    done
}

@test "many short launches side by side all succeed, and leave no files" {
    for library in openmpi4 mpich4; do
        exits 0 xargs -P10 -I{} pinrun -n 2 "$BUILD/tests/mpi/$library/probe" < <(seq 12)
        same "$(sort out | uniq -c | xargs)" "12 rank 0 of 2 12 rank 1 of 2"
    done
    all_clear
    same "$(ls -A "$TMPDIR")" ""
}

@test "an MPI job runs inside a rank of another" {
    quietly pinrun --cpus-per-rank 4 sh -c 'pinrun -n 2 "$0/openmpi4/probe"; pinrun -n 2 "$0/mpich4/probe"' \
        "$BUILD/tests/mpi"
    same "$(grep -c 'of 2' out)" 4
}

@test "an mpi4py script runs" {
    quietly pinrun -n 2 /usr/bin/python3 "$ROOT/tests/programs/alltoall.py"
    same "$(sort out | xargs)" "rank 0 of 2 rank 1 of 2"
}

@test "Intel's IMB-MPI1 Scatterv runs" {
    [[ ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name Intel MPI"
    quietly pinrun -n 2 "$PIN_TEST_MPI_ROOT/intel/bin/IMB-MPI1" -iter 5 -msglog 10:12 Scatterv
    says out 'Benchmarking Scatterv' '#processes = 2' '^ +4096 '
}
