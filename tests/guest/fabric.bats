#!/usr/bin/env bats
# The fabric check over soft-RoCE, run by an ordinary user.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

# check STATUS HOSTS [OPTION...]
check() {
    exits "$1" "${AS_USER[@]}" pinrun --check-fabric -hosts "$2" "${@:3}"
    [[ $1 != 0 ]] || empty err
}

# check_with_card FAULT: the card of g2 misbehaves above 1 KiB.
check_with_card() {
    roce_up
    check 1 g1,g2 -genv LD_PRELOAD "$BUILD/tests/guest/faulty_card.so" -genv FAULT "$1" \
        -genv FAULTY_HOST g2
    says out '^g1 +g2 +fails at 2 KiB' 'found 1 fault'
}

@test "the fabric check passes a sound fabric, and megabytes cross the cable" {
    roce_up
    check 0 g1,g2,g3
    says out '^g1 +rxe0:1 .* ACTIVE +Ethernet +[0-9.]+ Gb.* 1024 .* unlimited' '^g2 +rxe1:1 ' \
        {'^g1 +g2','^g2 +g3','^g3 +g1'}' +good up to 4 MiB +[0-9.]+ us +[0-9.]+ MB/s' passed
    lacks out fault
    (($(packets_sent rxe1) > 2 * 8192))
}

@test "the fabric check on one host tests its port against itself" {
    roce_up
    check 0 g1
    says out '^g1 +itself +good up to 4 MiB'
}

@test "the fabric check finds a receive that is too short" {
    check_with_card short-receive
    says out 'from g1 to g2 fail at 2 KiB' 'g2, receiving: local QP operation error \(status 2' \
        'g1, sending: remote operation error \(status 11' 'look at .*change of cards'
}

@test "the fabric check finds data that is damaged without a sign" {
    check_with_card damage
    says out 'from g2 to g1 fail at 2 KiB' 'g1, receiving: .*wrong from byte 1024'
}

@test "the fabric check finds a message that never completes" {
    check_with_card forget
    says out 'from g2 to g1 fail at 2 KiB' 'g2, sending: stalled'
}

@test "the fabric check finds path MTUs that differ" {
    roce_up 9000
    exits 1 "${AS_USER[@]}" "$ROOT/examples/unlike-cards" g1 g2
    says out 'from g1 to g2 fail at 2 KiB; smaller ones pass' 'invalid request error \(status 9' \
        'path MTU is 4096 on g1 but 1024 on g2'
}

@test "the fabric check finds port MTUs that differ, with a path MTU above the smaller" {
    roce_up 1500 9000
    check 1 g1,g2 -genv UCX_IB_PATH_MTU 4096
    says out '^Fault: the MTU differs: 1024 on g1; 4096 on g2' 'fail at 2 KiB' 'flushed \(status 5' \
        "path MTU is 4096, but a port's MTU is 1024"
}

@test "the fabric check finds that large packets are lost" {
    roce_up
    lose_packets_over 1000
    check 1 g1,g2
    says out 'from g1 to g2 fail at 1 KiB; smaller ones pass' 'g1, sending: .*(lost|stalled)' \
        'look at .*MTU of every hop'
}

@test "the fabric check finds a port that is down" {
    roce_up
    ip link set v1 down
    check 1 g1,g2
    says out '^Fault: g1: .*rxe0:1 is DOWN.*cable' '^Fault: g2: .*rxe1:1 is DOWN'
}

@test "the fabric check finds too little locked memory on one host" {
    roce_up
    at_login g2 'ulimit -l 8192'
    check 1 g1,g2
    says out 'locked memory differs: unlimited on g1; 8 MiB on g2' \
        '^Fault: g2: cannot register memory.*ulimit -l.*limits.conf' '^g1 +itself +good'
}

@test "the fabric check addresses a virtual InfiniBand port by GID, and passes on its error" {
    roce_up
    local card=(-genv LD_PRELOAD "$BUILD/tests/guest/faulty_card.so" -genv FAULT)
    check 0 g1 "${card[@]}" virtual
    check 1 g1 "${card[@]}" mute
    says out 'cannot query rxe0:1: Input/output error'
}
