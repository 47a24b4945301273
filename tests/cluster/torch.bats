#!/usr/bin/env bats
# PyTorch jobs across hosts.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

@test "two PyTorch jobs run at once on two hosts, with right sums and no shared core" {
    local sum=(/usr/bin/python3 "$ROOT/tests/programs/torch_sum.py" go)
    export MASTER_PORT=29500
    start one pinrun --torch -hosts n1,n2 -ppn 1 "${sum[@]}" 1
    start two pinrun --torch -hosts localhost:2,n2:1 --cpus-per-rank 2 "${sum[@]}" 100
    PATIENCE=90 running one 2
    PATIENCE=90 running two 3
    same "$(cut -d' ' -f4,5 one.out | uniq)" "3 1"
    same "$(cut -d' ' -f4,5 two.out | uniq)" "600 2"
    distinct 5 "$(cpus_on n1 one.out two.out | xargs)"
    distinct 3 "$(cpus_on n2 one.out two.out | xargs)"
    touch go
    finishes 0 one
    finishes 0 two
    empty one.err
    empty two.err
}

@test "with --torch, each host has a number, and all ranks meet at the host of rank 0" {
    local show='echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $GROUP_RANK/$GROUP_WORLD_SIZE $MASTER_ADDR $GLOO_SOCKET_IFNAME'
    quietly pinrun --torch -hosts n3:2,n2:1 -iface lo sh -c "$show"
    same "$(sort out)" "0/3 0/2 0/2 n3 lo
1/3 1/2 0/2 n3 lo
2/3 0/1 1/2 n3 lo"
}
