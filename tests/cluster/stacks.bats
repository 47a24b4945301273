#!/usr/bin/env bats
# The stacks of jobs on several hosts.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load ../e2e/stacks

finds_deadlock() {
    [[ $1 == *4 || ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the libraries"
    start job pinrun --name job -hosts n1,n2 -ppn 2 -n 4 "$BUILD/tests/mpi/$1/stuck" recv 2
    running job 4
    eventually shows job "$(deadlock 'ranks 0-1,3 (3 on 2 hosts)' 'rank 2 on n2')"
    end job
}

@test "stacks names the rank and the line of a deadlock on two hosts under Open MPI 4" {
    finds_deadlock openmpi4
}

@test "stacks names the rank and the line of a deadlock on two hosts under Open MPI 5" {
    finds_deadlock openmpi5
}

@test "stacks names the rank and the line of a deadlock on two hosts under MPICH 4" {
    finds_deadlock mpich4
}

@test "stacks names the rank and the line of a deadlock on two hosts under MPICH 5" {
    finds_deadlock mpich5
}

@test "stacks names the rank and the line of a deadlock on two hosts under MVAPICH" {
    finds_deadlock mvapich
}

@test "stacks names the rank and the line of a deadlock on two hosts under Intel MPI" {
    finds_deadlock intel
}

@test "stacks names the rank, the procedures and the line of a deadlock in Fortran on two hosts" {
    local source=$SOURCES/stuck.f90
    mpifort.openmpi -g -o stuck "$source"
    start job pinrun --name job -hosts n1,n2 -ppn 1 -n 2 ./stuck
    running job 2
    eventually mentions job MPI_Barrier MPI_Recv
    picture_is <(grep -A3 '^rank 1' out) <<END
rank 1 on n2 (stuck, pid N):
    MPI_Recv
    receive at $(at "$source" RECV)
    solver::exchange at $(at "$source" EXCHANGE)
END
    says out "^    meet at $(at "$source" BARRIER)$" "^    deadlock at $(at "$source" MAIN)$"
}

@test "a rank that crashes on another host shows its stack under --get-stack-traces" {
    exits 139 pinrun --get-stack-traces -hosts n1,n2 -ppn 1 -n 2 \
        "$BUILD/tests/mpi/mpich4/stuck" crash 1
    says err '^rank 1 on n2 .*crashed by signal 11' "^    crash at $(at "$STUCK" CRASH)$"
    clear_on n1 n2
}

@test "stacks reaches hosts below another agent, and names a host that is lost meanwhile" {
    PIN_FANOUT=1 hold job 3 --name job -hosts n2,n3,n4 -ppn 1
    eventually mentions job '^ranks 0-2 \(3 on 3 hosts\):' '^    nanosleep'
    end job

    PIN_LINK_TIMEOUT=3 start job pinrun --name job -hosts n1,n2 -ppn 1 \
        sh -c 'echo "$PIN_RANK $PPID"; exec sleep 300'
    running job 2
    host run n2 kill -STOP "$(pids_of job | tail -n 1)"
    exits 1 pinctl stacks job
    says out '^rank 0 on n1' '^no stacks from n2: '
}
