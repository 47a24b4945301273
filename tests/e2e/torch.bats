#!/usr/bin/env bats
# --torch on one host, and the view of all of a job's GPUs.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

@test "with --torch, ranks get torchrun's variables in place of inherited ones" {
    pretend "$TWO_BY_SIX"
    RANK=7 MASTER_ADDR=elsewhere quietly pinrun --torch -n 2 --cpus-per-rank 3 \
        sh -c 'echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE $MASTER_ADDR $OMP_NUM_THREADS'
    same "$(sort out)" $'0/2 0/2 127.0.0.1 3\n1/2 1/2 127.0.0.1 3'
    quietly pinrun --torch -x MASTER_PORT=29500 -x MASTER_ADDR=a sh -c 'echo $MASTER_ADDR:$MASTER_PORT'
    same "$(<out)" a:29500
    quietly pinrun sh -c 'echo "${RANK-}${MASTER_PORT-}."'
    same "$(<out)" .
}

@test "--torch ranks that are not pinned do not each start a thread for every core" {
    pretend "$TWO_BY_SIX"
    quietly pinrun --torch -n 2 --bind-to none printenv OMP_NUM_THREADS
    same "$(xargs <out)" '1 1'
}

@test "torchrun's options, and a script without its interpreter, get what to write instead" {
    for pair in '--nproc-per-node 2:-ppn N' '--nproc_per_node=2:-n N' '--nnodes 2:-hosts' \
        '--master-port 29500:-x MASTER_PORT' '--master_addr=a:-x MASTER_ADDR' \
        '--standalone:leave it out' '-m pkg.train:python -m'; do
        read -ra words <<<"${pair%%:*}"
        exits 125 pinrun --torch "${words[@]}" train.py
        one_message err "not supported; .*${pair#*:}"
    done
    touch train.py
    exits 126 pinrun --torch -n 2 train.py
    one_message err 'put python before it'
}

@test "the port of a --torch job is reserved while it runs, and its own rank can listen there" {
    local bind='import socket, sys
server = socket.socket()
server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, int(sys.argv[2]))
server.bind(("127.0.0.1", int(sys.argv[1])))
server.listen()'
    pretend "$TWO_BY_SIX"
    start job pinrun --torch -n 2 sh -c 'echo $MASTER_PORT; exec sleep 300'
    running job 2
    port=$(uniq job.out)
    exits 1 python3 -c "$bind" "$port" 0
    says err 'already in use'
    quietly python3 -c "$bind" "$port" 1
    end job
    eventually python3 -c "$bind" "$port" 0
}

@test "each task of a sweep with --torch is a job with a port" {
    pretend "$TWO_BY_SIX"
    quietly pinrun --torch --sweep 1..3 sh -c 'echo $RANK/$WORLD_SIZE $((MASTER_PORT > 0))'
    same "$(xargs <out)" "0/1 1 0/1 1 0/1 1"
}

@test "with all GPUs visible, each rank finds its nearest at the index of its local rank" {
    local own option
    recorded_machine epyc-trento-8gpu-shuffled
    unset {CUDA,ROCR,HIP}_VISIBLE_DEVICES
    hold other 1 --gpus-per-rank 1
    local job=(-n 3 --gpus-per-rank 2 sh -c 'echo $PIN_LOCAL_RANK $ROCR_VISIBLE_DEVICES')
    quietly pinrun "${job[@]}"
    own=$(sort out | awk -F'[ ,]' '{ first = first $2 ","; rest = rest "," $3 } END { print first substr(rest, 2) }')
    [[ $own == ?,?,?,?,?,? ]]
    for option in --torch --all-gpus-visible; do
        quietly pinrun "$option" "${job[@]}"
        same "$(sort out | xargs)" "0 $own 1 $own 2 $own"
    done
}
