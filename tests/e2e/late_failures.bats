#!/usr/bin/env bats
# Failures for which no other rank waits: they neither cost results nor leave the job hanging.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

@test "a job that failed after MPI_Finalize does not wait for what holds its output" {
    exits 1 pinrun -n 2 sh -c 'sleep 300 & "$0" fail-last' "$BUILD/tests/mpi/mpich4/probe"
    says err 'status 1' 'ending what the ranks left running'
    all_clear
}

@test "a rank that is killed after MPI_Finalize ends the others, as under the own launchers" {
    exits 137 pinrun -n 2 sh -c '"$0"; [ $PIN_RANK = 1 ] || kill -KILL $$; exec sleep 300' \
        "$BUILD/tests/mpi/mpich4/probe"
    all_clear
}

@test "scripts go on when all their MPI programs have ended without MPI_Finalize" {
    for library in openmpi4 mpich4; do
        start $library pinrun -n 2 sh -c '"$0" leave-all; echo left
            until [ -e go ]; do sleep 0.02; done; echo saved' "$BUILD/tests/mpi/$library/probe"
        running $library 2
    done
    # This lasts longer than a failed job's ranks are given.
    exits 124 pinrun --timeout 2 sleep 300
    touch go
    for library in openmpi4 mpich4; do
        finishes 1 $library
        same "$(grep -c saved $library.out)" 2
        one_message $library.err MPI_Finalize
    done
}

@test "a signal for the program spares the filter that has outlived it" {
    start job pinrun bash -c 'echo $$; seq 9 > >(until [ -e go ]; do sleep 0.02; done; cat >result)' : \
        "$BUILD/tests/programs/listener"
    running job 2
    eventually test ! -e "/proc/$(grep -v ' ' job.out)"
    kill -USR1 "${pid[job]}"
    eventually says job.out USR1
    touch go stop
    finishes 0 job
    has_lines 9 result
}

@test "a script saves its results after its MPI program has crashed, and gives the status" {
    start job pinrun -n 2 sh -c '"$0" crash; status=$?; echo crashed
        until [ -e go ]; do :; done; touch saved; exit $status' "$BUILD/tests/mpi/mpich4/probe"
    eventually says job.out crashed
    exits 124 pinrun --timeout 3 sleep 300 # longer than a failed job's ranks are given
    touch go
    finishes 139 job
    [[ -e saved ]]
}

@test "the last words of an Open MPI program arrive when it is a sweep's plain task" {
    exits 139 pinrun --sweep 1..1 "$BUILD/tests/mpi/openmpi4/probe" last-words crash
    says out '^last words$'
}

@test "a spawned world that fails after MPI_Finalize lets its parent finish" {
    cat >child <<'END'
#!/bin/sh
sleep 300 &
/usr/bin/python3 -c 'from mpi4py import MPI; MPI.Comm.Get_parent().Disconnect()'
exit 3
END
    chmod +x child
    start job pinrun -n 1 /usr/bin/python3 -c 'from mpi4py import MPI
import os, time
MPI.COMM_SELF.Spawn("./child").Disconnect()
while not os.path.exists("go"): time.sleep(0.02)
print("saved")'
    eventually says job.err 'status 3'
    exits 124 pinrun --timeout 1 sleep 300 # longer than a failed job's ranks are given
    touch go
    finishes 3 job
    says job.out saved
    all_clear
}
