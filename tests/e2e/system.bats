#!/usr/bin/env bats
# One daemon for all users, and batch jobs' reservations.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load system

setup() {
    pin_setup
    needs_root
    share_programs
}

serve() {
    start daemon pind --system "$@"
    eventually says daemon.err serving
}

reserve() {
    exits 0 pinctl reserve "$1" --user 54321 "${@:2}"
}

cpus_reserved() {
    status_of ".jobs[] | select(.job == \"$1\") | .cpus"
}

has_mask() {
    same "$(mask_of "$1")" "$2"
}

@test "under the system daemon, users wait for each other" {
    serve
    as ana 8 "${ANA[@]}"
    running ana 8
    as bo 8 "${BO[@]}"
    eventually says bo.err 'waiting.*54321'
    end ana
    running bo 8
}

@test "only root reserves, releases and shuts the system daemon down" {
    serve
    reserve 1.n --cores 2
    for command in 'reserve 2.n --user 54321 --cores 1' 'release 1.n' shutdown; do
        # shellcheck disable=SC2086
        exits 1 "${ANA[@]}" pinctl $command
        says err 'only root'
    done
    status_is '[.jobs[].job]' '["1.n"]'
}

@test "reservations are compact, disjoint and repeatable, and outlive kill -9" {
    serve
    reserve 1.n --cores 4
    reserve 2.n --cores 6
    reserve 1.n --cores 4
    kill_daemon
    serve
    same "$(cpus_reserved 1.n) $(cpus_reserved 2.n)" "0-3 6-11"
    same "$(pinctl free)" 4-5
    quietly pinctl release 1.n
    quietly pinctl release never-seen
    same "$(pinctl free)" 0-5
}

@test "a reservation that changes size keeps its launches, and one too large is told so" {
    serve
    reserve 1.n --cores 4
    as inside 4 "${ANA[@]}" env PBS_JOBID=1.n
    running inside 4
    reserve 1.n --cores 40
    says err '40 slots.*has 12'
    status_is '[.jobs[] | select(.reservation | not).parent]' '["1.n"]'
}

@test "a claim cannot take a reservation's key, and with it its record" {
    serve
    reserve 1.n --cores 2
    reserve 1.n --cores 4 # the key passes to the new size
    record=$(echo "$PIND_DIR"/claims/*.kept)
    exits 0 "${BO[@]}" /usr/bin/python3 -c 'import socket, sys
pind = socket.socket(socket.AF_UNIX)
pind.connect(sys.argv[1])
pind.send(sys.argv[2].encode() + b"\n")
print(pind.recv(4096).decode())' "$PIND_DIR/socket" "$(jq -c '.verb = "claim"' "$record")"
    says out 'key is taken'
    [[ -e $record ]]
}

@test "a reservation can be counted in hardware threads" {
    pretend 'core:2 pu:2'
    serve --slot thread
    reserve 1.n --cores 1
    reserve 2.n --cores 3
    same "$(cpus_reserved 1.n) $(cpus_reserved 2.n)" "0 1-3"
}

@test "launches in a batch job divide its cores, and another user's stay outside" {
    serve
    reserve 1.n --cores 8
    as first 4 "${ANA[@]}" env PBS_JOBID=1.n
    as second 4 "${ANA[@]}" pinctl enter 1.n --
    running first 4 && running second 4
    same "$(cpus_of first second)" "$(expand "$(cpus_reserved 1.n)")"

    exits 1 "${BO[@]}" pinctl enter 1.n -- true
    says err "another user's"
    exits 1 "${ANA[@]}" pinctl enter 1.n --pid $$
    says err 'not yours'
    exits 0 "${BO[@]}" env PBS_JOBID=1.n PIN_JOB=1.n pinrun --when-full share -n 4 printenv PIN_CPUS
    distinct 12 "$(cpus_reserved 1.n)" "$(cat out)"
    exits 75 "${BO[@]}" env PBS_JOBID=1.n pinrun --when-full share --wait-timeout 0.1 -n 5 true
}

@test "a batch job comes before outside work, and both are told" {
    serve
    as outside 10 "${BO[@]}"
    running outside 10
    reserve 1.n --cores 4
    cat out err >told
    says told 54322
    eventually says outside.err 'shares cores with job 1.n'
}

@test "a user's cores and jobs can be capped" {
    serve --max-user-cores 4 --max-user-connections 2
    exits 125 "${ANA[@]}" pinrun -n 5 true
    one_message err 'hold 4'
    as first 3 "${ANA[@]}"
    running first 3
    as second 2 "${ANA[@]}"
    eventually says second.err 'limit of 4 cores'
    exits 125 "${ANA[@]}" pinrun true
    one_message err '2 jobs'
    quietly "${BO[@]}" pinrun -n 4 true
    end first
    running second 2
}

@test "a waiter keeps its place over a restart, and no client takes the system's folder" {
    serve
    as ana 12 "${ANA[@]}"
    running ana 12
    as bo 1 "${BO[@]}"
    eventually says bo.err waiting
    kill_daemon
    serve
    end ana
    running bo 1
    lacks bo.err unpinned
    pinctl shutdown
    exits 0 pinrun true
    one_message err 'unpinned.*system'
}

# bats test_tags=alone
@test "without a cgroup, a process that strays from its reservation is moved back" {
    real_machine 2
    pinctl shutdown
    serve
    reserve 1.n --cpus "${cores[0]}"
    start job "${ANA[@]}" pinctl enter 1.n -- sh -c 'sleep 300 & echo $!; wait'
    running job 1
    has_mask "$(cat job.out)" "${cores[0]}"
    taskset -pc "${cores[1]}" "$(cat job.out)"
    eventually has_mask "$(cat job.out)" "${cores[0]}"
    status_is '.jobs[].enforcement' affinity
}

# bats test_tags=alone
@test "a system daemon in its usual folder is preferred, and a user's jobs keep their cores" {
    real_machine 2
    unshare --mount true || skip "cannot make a mount namespace"
    install -d -m 1777 private "private/${WORK##*/}"
    install -d run
    install -D -t private/bin bin/*
    node=(unshare --mount sh -c 'mount --bind run /run && mount --bind private /tmp && cd "$PWD" &&
        exec env -u PIND_DIR -u TMPDIR PATH=/tmp/bin:/usr/bin:/bin "$@"' -
        taskset -c "${cores[0]},${cores[1]}")
    as early 1 "${node[@]}" "${ANA[@]}"
    running early 1
    start daemon "${node[@]}" pind --system
    eventually says daemon.err serving
    as late 1 "${node[@]}" "${ANA[@]}"
    running late 1
    same "$(cpus_of early late)" "$(expand "${cores[0]},${cores[1]}")"
    same "$("${node[@]}" "${BO[@]}" pinctl status --json | jq -c '[.daemon.system, (.jobs | length)]')" '[true,1]'
    "${node[@]}" pinctl shutdown
    "${node[@]}" "${ANA[@]}" pinctl shutdown
}

@test "another user's connection does not wake a job's PMIx server" {
    serve
    start job "${ANA[@]}" pinrun sh -c 'echo "0 $$ ${PMIX_SERVER_URI4##*:}"; exec sleep 300'
    running job 1
    port=$(cut -d' ' -f3 job.out)
    exits 0 "${BO[@]}" bash -c 'cat <"/dev/tcp/127.0.0.1/$0"' "$port"
    lacks "/proc/$(agent_of job)/maps" libpmix
    start own "${ANA[@]}" bash -c 'exec cat <"/dev/tcp/127.0.0.1/$0"' "$port"
    eventually says "/proc/$(agent_of job)/maps" libpmix
    kill "${pid[own]}"
    end job
}
