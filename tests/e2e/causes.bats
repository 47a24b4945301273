#!/usr/bin/env bats
# Naming the cause of a rank's death: /dev/shm, a ban on CMA, or a verbs completion error.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

MPI=$BUILD/tests/mpi
WITHOUT_CMA=$BUILD/tests/programs/without_cma
SMALL_SHM=(unshare --mount sh -c 'mount -t tmpfs -o size=1M shm /dev/shm && exec "$@"' sh)

teardown() {
    for folder in "$WORK"/n?/pind; do
        [[ ! -d $folder ]] || PIND_DIR=$folder pinctl shutdown
    done
    pin_teardown
}

needs_all() {
    needs_root
    [[ ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the libraries"
}

no_cause() {
    says err '^pinrun: rank' && lacks err 'the cause'
}

# The hosts n1 to n4, where nN has the LID N and the address 10.0.0.N.
make_hosts() {
    local n port
    for n in 1 2 3 4; do
        port=n$n/class/infiniband/mlx5_0/ports/1
        mkdir -p "$port/gids"
        echo "4: ACTIVE" >"$port/state"
        echo "0x$n" >"$port/lid"
        echo "0000:0000:0000:0000:0000:ffff:0a00:000$n" >"$port/gids/3"
    done
    cat >rsh <<'END'
#!/bin/bash
while [[ $1 == -* ]]; do shift; done
SYSFS_PATH=${0%/*}/$1 PIND_DIR=${0%/*}/$1/pind exec sh -c "${*:2}"
END
    chmod +x rsh
    export PIN_RSH=$WORK/rsh
}

# dies_saying HOSTS LINE...: rank 1 prints them, and a long backtrace, and aborts.
dies_saying() {
    exits 134 pinrun -hosts "$1" -ppn 1 sh -c '[ "$PIN_RANK" = 1 ] || exec sleep 300
        seq 20000; printf "%s\n" "$@"; seq 2000; ulimit -c 0; kill -ABRT $$' sh "${@:2}"
}

@test "a death of a 1 MiB /dev/shm is explained once, with its cure" {
    needs_all
    for library in mpich4 mpich5; do
        exits '[1-9]*' "${SMALL_SHM[@]}" pinrun -n 2 "$MPI/$library/probe" alltoall
        same "$(grep -c 'the cause' err)" 1
        says <(tail -n 1 err) '/dev/shm .* too small .*\(1 MiB.*--shm-size=.*remount'
    done
}

@test "a small /dev/shm is blamed for the death of a worker of PyTorch's DataLoader" {
    needs_root
    [[ -d /usr/lib/python3/dist-packages/torch ]] || skip "needs Debian's python3-torch"
    local loads='import torch
for _ in torch.utils.data.DataLoader(torch.zeros(8, 1 << 20), batch_size=4, num_workers=1): pass'
    exits 1 "${SMALL_SHM[@]}" pinrun /usr/bin/python3 -c "$loads"
    says err '^pinrun: the cause .*/dev/shm .* too small'
}

@test "a small /dev/shm is not blamed for a crash, an abort, or a bus error while it has room" {
    needs_root
    exits 139 "${SMALL_SHM[@]}" pinrun -n 2 "$MPI/openmpi4/probe" crash
    says err 'not enough space for /dev/shm'
    no_cause
    exits 7 "${SMALL_SHM[@]}" pinrun -n 2 "$MPI/openmpi4/probe" abort
    no_cause
    exits 135 "${SMALL_SHM[@]}" pinrun sh -c 'ulimit -c 0; kill -BUS $$'
    no_cause
    exits 3 "${SMALL_SHM[@]}" pinrun sh -c 'cat /dev/zero >/dev/shm/all 2>/dev/null; exit 3'
    no_cause
}

@test "a death of a ban on CMA names the ban, and the cure that it gives works" {
    needs_all
    exits '[1-9]*' "$WITHOUT_CMA" pinrun -n 2 "$MPI/mpich5/probe" alltoall 262144
    says err '^pinrun: the cause .*read each other.s memory.*seccomp.*SYS_PTRACE'
    exits '[1-9]*' pinrun -n 2 "$WITHOUT_CMA" "$MPI/mvapich/probe" alltoall 262144
    says err '^pinrun: the cause .*read each other.s memory'
    for library in mpich4 mpich5; do
        exits '[1-9]*' pinrun -n 2 unshare -Ur "$MPI/$library/probe" alltoall 262144
        says err '^pinrun: the cause .*user namespace'
    done
    eval "$(grep -o 'export .*' err)"
    exits 0 pinrun -n 2 unshare -Ur "$MPI/mpich5/probe" alltoall 262144
}

@test "a ban on CMA that Open MPI complains of and survives is not blamed for a later failure" {
    exits 3 "$WITHOUT_CMA" pinrun -n 2 sh -c '"$0" alltoall 262144; exit 3' "$MPI/openmpi4/probe"
    says err 'Read -1, expected'
    no_cause
}

@test "a complaint is not blamed for a rank that then crashes or is killed" {
    local lines=('cp: /dev/shm/x: No space left on device' 'process_vm_readv: Operation not permitted'
        'Got completion with error 12')
    for line in "${lines[@]}"; do
        for ending in 'kill -SEGV $$' 'kill -KILL $$' 'exit 139'; do
            exits '13[79]' pinrun sh -c "ulimit -c 0; echo '$line'; $ending"
            no_cause
        done
    done
}

@test "the doctor sees a small /dev/shm and a ban on CMA before any job runs" {
    needs_root
    export SYSFS_PATH=$WORK
    exits 0 pinctl doctor
    exits 1 "${SMALL_SHM[@]}" "$WITHOUT_CMA" pinctl doctor
    says out '2 findings' '/dev/shm has 1 MiB free of 1 MiB' --shm-size seccomp 'UCX_TLS=\^cma'
}

@test "each library's words for a completion error are explained, with the two hosts to check" {
    make_hosts
    local hosts=n1,n2,n3,n4
    dies_saying $hosts 'ib_mlx5_log.c:177 Transport retry count exceeded on mlx5_0:1/IB (synd 0x15 vend 0x81 hw_synd 0/0)' \
        'RC QP 0x1a wqe[0]: SEND --e [inl len 10] [rqpn 0x2b dlid=4 sl=0 port=1 src_path_bits=0]'
    says err 'completion error between n2 and n4' 'look at cables' 'check-fabric -hosts n2,n4$' \
        'n2: transport retry counter exceeded \(status 12, vendor code 0x81\): packets'
    dies_saying $hosts 'send completion with error: remote invalid request error [qpn 0x11 wrid 0x2 vendor_err 0x0]' \
        '[rqpn 0x12 dlid=49152 sl=0 port=1 src_path_bits=0 dgid=::ffff:10.0.0.3 sgid_index=1]'
    says err 'n2, sending: remote invalid request error \(status 9' 'the MTU' 'hosts n2,n3$'
    dies_saying $hosts '[[1,1],1][btl_openib_component.c:3645:handle_wc] from n2 to: n1.site error polling LP CQ with status LOCAL LENGTH ERROR status number 1 for wr_id 1 opcode 0  vendor error 105 qp_idx 0'
    says err 'local length error \(status 1, vendor code 0x69' 'hosts n2,n1$'
    dies_saying $hosts '[] Got completion with error 5, vendor code=0xf9, dest rank=0' \
        '[] Got completion with error 12, vendor code=0x81, dest rank=2'
    says err 'status 12' 'hosts n2,n3$'
    dies_saying n1,n2 'fi_cq_readerr: err: Input/output error (5), prov_err: local protection error (4)'
    says err 'local protection error \(status 4' 'hosts n2,n1$'
    dies_saying n1,n2,n3 'MPIDI_OFI_handle_cq_error(1042): OFI poll failed (ofi_events.c:1042:MPIDI_OFI_handle_cq_error:Input/output error)'
    says err 'between n2 and another host' 'FI_LOG_LEVEL=warn' 'hosts n2,n1,n3$'
}

@test "the network is not blamed after a peer's crash, for an error over TCP, or in a job that succeeds" {
    make_hosts
    local line='[] Got completion with error 12, vendor code=0x81, dest rank=0'
    start job pinrun -hosts n1,n2 -ppn 1 sh -c 'trap "" TERM; [ "$PIN_RANK" = 1 ] || exit 3
        until grep -q "rank 0" job.err; do sleep 0.01; done; echo "$0"; exit 1' "$line"
    finishes 3 job
    says job.out completion
    lacks job.err 'the cause'
    FI_PROVIDER=tcp dies_saying n1,n2 'OFI poll failed (default nic=eth0: Input/output error)'
    no_cause
    quietly pinrun -hosts n1,n2 -ppn 1 echo "$line"
}
