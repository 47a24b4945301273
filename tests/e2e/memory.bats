#!/usr/bin/env bats
# Claims of memory in the queue, on a pretend machine with two NUMA nodes of 1 GiB.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load gpus

setup() {
    pin_setup
    pretend 'package:2 numa:1(memory=1073741824) l3:1 core:6 pu:1'
}

# nodes_for OPTION...: the NUMA nodes that each rank of a job would get.
nodes_for() {
    pinrun --dry-run --json "$@" true | jq -r '[.ranks[].mems] | join(" ")'
}

@test "two jobs that each claim 60 % of the memory run in turn, and the waiter names the holder" {
    hold first 2 --mem-per-rank 600M
    queue second 2 --mem-per-rank 600M
    says second.err "needs 1.17 GiB of memory, and 848 MiB of this node's 2 GiB is free" \
        "in the way: job $(id_of first) .* with 1.17 GiB"
    status_is '[.memory.total, .memory.claimed, .jobs[].memory, .waiting[].memory | . / 1048576]' \
        '[2048,1200,1200,1200]'
    quietly pinrun -n 2 true
    quietly pinctl run --mem 400M -- true
    end first
    running second 2
}

@test "a claim of memory that can never fit is refused, also in a dry run" {
    for how in '' --dry-run '--bind-to none' '--when-full share' '--sweep 1..2'; do
        # shellcheck disable=SC2086
        exits 125 pinrun $how -n 3 --mem-per-rank 1G touch ran
        one_message err "claims 3 GiB of memory here, which can never fit into this node's 2 GiB"
    done
    exits 125 pinrun --dry-run --topology "$PIND_TOPOLOGY" -n 3 --mem-per-rank 1G true
    one_message err 'claims 3 GiB of memory here, and this node has only 2 GiB'
    exits 125 pinrun -n 16000 --mem-per-rank 1024T true
    one_message err 'claim less'
    [[ ! -e ran ]]
}

@test "a job that shares cores or is not bound still waits for its memory" {
    hold first 2 --mem-per-rank 1G --bind-to none
    queue sharing 1 --mem-per-rank 1M --when-full share
    queue floating 1 --mem-per-rank 1M --bind-to none
    exits 75 pinctl run --mem 1M --when-full fail -- true
    one_message err 'needs 1 MiB of memory'
    exits 75 pinrun --dry-run --mem-per-rank 1M true
    one_message err 'would wait: it needs 1 MiB of memory'
    end first
    running sharing 1
    running floating 1
}

@test "ranks go to the NUMA node that has their memory, or else get some from another" {
    same "$(nodes_for -n 4 --mem-per-rank 200M)" '0 0 1 1'
    hold first 1 --mem-per-rank 800M --bind-to user:0
    same "$(nodes_for -n 4 --mem-per-rank 200M)" '0 1 1 1'
    same "$(nodes_for -n 3 --mem-per-rank 300M --map-by core)" '1 1 1'
    same "$(nodes_for -n 1 --mem-per-rank 300M --bind-to user:1 2>err)" '0-1'
    one_message err 'too little memory is free near the cores of 1 rank'
}

@test "a rank that shares a core moves only to a NUMA node that has its memory" {
    hold large 1 --mem-per-rank 900M --bind-to user:6
    hold far 5 --bind-to user:7,8,9,10,11
    hold near 5 --bind-to user:0,1,2,3,4
    hold last 1 --bind-to user:5
    hold mover 1 --mem-per-rank 500M --when-full share
    hold light 1 --when-full share
    end far
    eventually status_is '.jobs[-1] | [.moves, .shared]' '[1,false]'
    status_is '.jobs[-2].moves' 0
    end last
    eventually status_is '.jobs[-2].cpus' 5
}

@test "small claims of memory cannot starve a large one" {
    hold early 1 --mem-per-rank 1G
    queue large 2 --mem-per-rank 900M
    hold passing 1 --mem-per-rank 500M
    end early
    queue small 1 --mem-per-rank 500M
    says small.err "job $(id_of large) .* ahead in the queue"
    quietly pinrun -n 8 true
    end passing
    running large 2
    empty small.out
}

@test "a nested job divides the memory of the job around it, bound or not" {
    for how in '--cpus-per-rank 4' '--bind-to none'; do
        # shellcheck disable=SC2086
        exits 0 pinrun $how --mem-per-rank 1500M --no-wireup sh -c '
            pinctl run --mem 1500M -- true; echo $?
            pinctl run --mem 1600M -- true; echo $?
            pinctl run --mem 1G -- sh -c "touch up; until test -e done; do sleep 0.02; done" &
            until test -e up; do sleep 0.02; done
            pinctl run --mem 1G --when-full fail -- true; echo $?
            touch done; wait; rm up done'
        same "$(xargs <out)" '0 125 75'
        says err "never fit into the enclosing job's 1.46 GiB"
    done
}

@test "a sweep runs as many tasks at a time as its memory allows, and gives way to a job" {
    start sweep pinrun --sweep 1..1000 --mem-per-rank 900M sh -c \
        'echo $PIN_TASK; until test -e go; do sleep 0.02; done; sleep 0.1'
    running sweep 2
    eventually status_is '.memory.claimed / 1048576' 1800
    queue job 2 --mem-per-rank 1G
    has_lines 2 sweep.out
    touch go
    running job 2
    alive "${pid[sweep]}"
}

@test "a claim of memory outlasts its daemon" {
    hold first 2 --mem-per-rank 600M
    kill_daemon
    exits 75 pinrun -n 2 --mem-per-rank 600M --when-full fail true
}

@test "a job that claims memory never starts without a daemon" {
    touch file
    PIND_DIR=$WORK/file/pind exits 125 pinrun --mem-per-rank 1M touch ran
    [[ ! -e ran ]]
}

@test "a libpin claim of memory waits for other jobs, but not for its own process" {
    local client=$BUILD/tests/programs/client invalid=1 full=2
    exits $invalid "$client" memory=3000 wait=1
    exits $full "$client" memory=1200 claim=1 wait=1
    says err 'holds itself'
    hold job 2 --mem-per-rank 600M
    exits $full "$client" memory=1200 claim=1
    says err 'needs 1.17 GiB of memory'
    start patient "$client" memory=1200 wait=1 pause
    eventually status_is '[.waiting[].memory / 1048576]' '[1200]'
    end job
    running patient 1
    exits 75 pinrun --mem-per-rank 1G --when-full fail true
}

@test "libpin and pinctl run claim GPUs, and show the program only those" {
    local client=$BUILD/tests/programs/client list=env=CUDA_VISIBLE_DEVICES full=2
    nvidia_machine
    start job pinctl run --gpus 2 -- sh -c 'echo $CUDA_VISIBLE_DEVICES; exec sleep 300'
    running job 1
    quietly "$client" gpus=2 claim=1 bind $list env=CUDA_DEVICE_ORDER release $list
    distinct 4 "$(cat job.out)" "$(sed -n 2p out)"
    same "$(tail -n 2 out | xargs)" 'PCI_BUS_ID unset'
    exits $full "$client" gpus=3 claim=1
    end job
    use_gpu notebook "${CARDS[0]}"
    exits $full "$client" gpus=4 claim=1
    says err notebook
    end notebook
    CUDA_VISIBLE_DEVICES=3 quietly "$client" gpus=1 claim=1 bind $list
    same "$(tail -n 1 out)" 3
    exits $full "$client" gpus=3 claim=1 wait=1
    says err 'holds itself'
}

# Hosts `a` and `b` are this one, each with a daemon of its own.
two_hosts() {
    printf '#!/bin/sh\nPIND_DIR=%s/pind-$1 exec sh -c "$2"\n' "$WORK" >rsh
    chmod +x rsh
    export PIN_RSH=$WORK/rsh
}

@test "a job on several hosts claims memory on all or none, and picks hosts that have it" {
    two_hosts
    hold first 2 -hosts a --mem-per-rank 800M
    queue both 4 -hosts a,b -ppn 2 --mem-per-rank 800M
    says both.err 'on a: .*needs 1.56 GiB of memory'
    PIND_DIR=$WORK/pind-b eventually status_is .memory.claimed 0
    quietly pinrun --dry-run --json -hosts a,b --pick-hosts -n 3 --mem-per-rank 400M true
    same "$(jq -r '[.ranks[].host] | join(" ")' out)" 'b b b'
    end first
    running both 4
    end both
    quietly pinrun --dry-run --json -hosts a,b --pick-hosts -n 3 --mem-per-rank 800M true
    same "$(jq -r '[.ranks[].host] | join(" ")' out)" 'a a b'
}

@test "a spawned world claims memory too, and does not wait for ever behind its parent" {
    local run=(pinrun --fabric shm:tcp -iface lo) dynamic=$BUILD/tests/mpi/openmpi4/dynamic
    without_sanitizers
    exits 0 "${run[@]}" --mem-per-rank 300M "$dynamic" spawn
    says out '^spawn works'
    exits '!(0|137)' "${run[@]}" --mem-per-rank 1G --wait-timeout 0.2 "$dynamic" spawn
    says err 'of memory'
}

@test "the trials of --autotune claim the job's memory" {
    pretend 'package:2 numa:1(memory=1073741824) core:2 pu:1'
    exits 0 pinrun --autotune=3 -n 2 --mem-per-rank 900M sh -c \
        'pinctl status --json | jq .memory.claimed >>claimed'
    same "$(sort -u claimed)" $((1800 << 20))
}

@test "a sweep that is not bound gives its memory to a job that waits" {
    start sweep pinrun --sweep 1..1000 --bind-to none --mem-per-rank 900M sh -c 'echo {}; sleep 0.1'
    eventually status_is '.memory.claimed / 1048576' 1800
    hold job 2 --mem-per-rank 1G
    alive "${pid[sweep]}"
}

@test "two sizes of memory for one job are refused" {
    exits 125 pinrun -n 1 --mem-per-rank 100M true : -n 1 --mem-per-rank 10M true
    one_message err 'give it once'
    quietly pinrun -n 1 --mem-per-rank 10M true : -n 1 --mem-per-rank 10M true
}
