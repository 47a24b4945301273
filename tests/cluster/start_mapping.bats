#!/usr/bin/env bats
# PMI_process_mapping, from which MPICH and its relatives learn which ranks share a host.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load helpers

@test "with 128 ranks a host in turn, the mapping repeats, unless the ranks have loaded Intel MPI" {
    install /dev/stdin ask <<'END'
#!/bin/bash
[[ $PMI_RANK == 1 ]] || exit 0
[[ ! $1 ]] || LD_PRELOAD=$1 exec "$0"
echo 'cmd=get kvsname=any key=PMI_process_mapping' >&"$PMI_FD"
read -r reply <&"$PMI_FD"
echo "$reply"
END
    pinrun -hosts n2:128,n3:128 --map-by node --oversubscribe ./ask >out 2>err
    same "$(<out)" 'cmd=get_result rc=0 value=(vector,(0,2,1))'
    [[ -d ${PIN_TEST_MPI_ROOT-}/intel ]] || skip "needs Intel MPI in PIN_TEST_MPI_ROOT"
    pinrun -hosts n2:128,n3:128 --map-by node --oversubscribe ./ask \
        "$PIN_TEST_MPI_ROOT/intel/lib/libmpi.so.12" >out 2>err
    same "$(<out)" 'cmd=get_result rc=-1 msg=key_not_found'
}
