#!/usr/bin/env bats
# The system daemon under a user who stalls, floods and asks for too much, and at its limits.
# Throughout, another user has a job that must keep its cores, and launches more.
# shellcheck disable=SC2016,SC2154 # jq has its own variables; helpers.bash sets the rest

load helpers
load system

STATUS='{"version":1,"verb":"status"}'

setup() {
    pin_setup
    needs_root
}

# serve DESCRIPTORS [OPTION...]
serve() {
    share_programs
    install "$BUILD/tests/programs/neighbour" bin
    start daemon prlimit --nofile="$1" pind --system "${@:2}"
    eventually says daemon.err serving
    as kept 4 "${BO[@]}"
    running kept 4
}

serve_in_1_gb() {
    without_sanitizers
    serve "$@"
    prlimit --pid "${pid[daemon]}" --as=1000000000
}

# pester NAME MODE...: Ana does that with the file NAME.
pester() {
    INPUT=$1 start "$1" "${ANA[@]}" neighbour "${@:2}"
    running "$1" 1
}

# refused PATTERN: what Ana is told of the standard input.
refused() {
    exits 0 "${ANA[@]}" neighbour say
    says out "\"error\":\"invalid\".*$1"
}

# claim_of RANKS WHEN_FULL [GROUP [REQUEST]]: the last two add fields, in jq's words.
claim_of() {
    jq -nc --argjson n "$1" --arg full "$2" '{version: 1, verb: "claim", job: "pest",
        when_full: $full, ranks: [range($n)], request: {groups: [{ranks: $n, '"${3-}"'}], '"${4-}"'}}'
}

# repeat COUNT TEXT
repeat() {
    yes "$2" | head -n "$1" | tr -d '\n'
}

others_are_served() {
    quietly "${BO[@]}" pinrun -n 2 printenv PIN_CPUS
    distinct 6 "$(cpus_of kept)" "$(cat out)"
    status_is '[.daemon.pid, (.jobs[0].ranks | length)]' "[${pid[daemon]},4]"
}

ana_is_told() {
    exits 125 "${ANA[@]}" pinrun true
    one_message err "$1"
}

@test "clients of the daemon that stall before, in and after a request hold up nobody" {
    serve 4096
    claim_of 8000 share '' 'excluded: "0-10"' >large # so that no socket has room for the status
    pester large claim 1
    : >silent
    printf %s "${STATUS:0:20}" >halfway
    echo "$STATUS" >deaf
    pester silent stall 100
    pester halfway stall 100
    pester deaf stall 3
    others_are_served
}

@test "the daemon refuses garbage, which changes nothing" {
    serve 4096
    printf '\xff\x00\xfe\n' | refused 'JSON object'
    echo | refused 'JSON object'
    echo "[$STATUS]" | refused 'JSON object'
    echo '{"verb":"status"}' | refused 'no version'
    echo '{"version":1,"verb":7}' | refused 'no request'
    echo '{"version":1,"verb":"claim","request":[],"ranks":{}}' | refused 'wrong type'
    claim_of 1 wait | jq -c '.key = "../../../../etc/x"' | refused hexadecimal
    status_is '[.jobs[].user, .waiting[]]' '["54322"]'
    others_are_served
}

@test "a flood of costly requests delays another user by a turn, not by the whole flood" {
    serve 4096
    claim_of 8000 share '' 'excluded: "0-10"' >large
    pester large claim 1
    echo "$STATUS" | tee first >second
    pester first flood
    pester second flood
    others_are_served
}

@test "one user's connections and waiters cannot use up the daemon's descriptors" {
    serve 1024
    claim_of 12 wait >waiters
    pester waiters claim 1000
    says waiters.out '^95 .*95 jobs.*share of pind.s descriptors'
    : >silent
    pester silent stall 3000
    ana_is_told 'connections.*share of pind.s descriptors'
    others_are_served
    quietly pinctl reserve 1.n --user 54321 --cores 1

    end silent
    end waiters
    eventually quietly "${ANA[@]}" pinrun true
}

wakings() {
    awk '/^voluntary_ctxt_switches/ { print $2 }' "/proc/${pid[daemon]}/status"
}

has_slept_since() {
    (($(wakings) >= $1 + 3))
}

@test "with no descriptor left the daemon sleeps, keeps every claim, and answers later" {
    serve 1024
    start ending "${ANA[@]}" pinrun -n 8 "${HOLD[@]}"
    running ending 8
    prlimit --pid "${pid[daemon]}" --nofile=3:
    start late "${BO[@]}" pinrun -n 8 printenv PIN_CPUS
    eventually has_slept_since "$(wakings)"
    end ending
    empty late.out
    prlimit --pid "${pid[daemon]}" --nofile=1024:
    finishes 0 late
    distinct 12 "$(cpus_of kept)" "$(cat late.out)"
    others_are_served
}

@test "the daemon limits a user's jobs and connections" {
    serve 1024 --max-user-connections 5
    claim_of 12 wait >waiters
    pester waiters claim 6
    says waiters.out '^5 .*5 jobs.*limit'
    : >silent
    pester silent stall 10
    ana_is_told '10 connections.*limit'
    others_are_served
}

@test "the daemon limits the length, depth and objects of a request" {
    serve_in_1_gb 1024
    padded() { echo "${STATUS%\}},\"x\":$(cat)}"; }
    echo "\"$(repeat 4194200 x)\"" | padded | exits 0 "${ANA[@]}" neighbour say
    says out '"cores"'
    echo "\"$(repeat 4194304 x)\"" | padded >long
    refused '4 MiB' <long
    echo "\"$(repeat 8000000 x)\"" | padded >longer
    pester longer claim 1 # libpin hears why, though it is cut off as it sends
    says longer.out '^0 .*4 MiB'
    echo "$(repeat 16 '[')$(repeat 16 ']')" | padded | refused '16 levels'
    echo "[$(repeat 131069 '{},'){}]" | padded | exits 0 "${ANA[@]}" neighbour say
    says out '"cores"'
    echo "[$(repeat 1390000 '{},'){}]" | padded | refused '131072 objects'
    others_are_served
}

@test "the daemon limits what it buffers for a user" {
    serve_in_1_gb 1024
    repeat 1000000 x | tee halfway >extra
    pester halfway stall 67
    refused '64 MiB' <extra
    others_are_served
}

@test "the daemon limits a job's ranks, a user's running ranks, and a user's memory" {
    serve_in_1_gb 1024
    claim_of 16385 share | refused 'at most 16384'
    claim_of 16384 share '' 'excluded: "0-10"' >ranks
    pester ranks claim 3
    says ranks.out '^2 .*49152 ranks.*32768'
    others_are_served
    end ranks

    claim_of 1 share 'named: [{numbers: "11"}, (range(3000) | {numbers: "65535"})]' >sets
    pester sets claim 100
    says sets.out '^2 .*64 MiB'
    claim_of 1 share 'named: [{numbers: "11"}, (range(32767) | {numbers: "65535"})]' |
        jq -c '.key = "0123456789abcdef"' | refused '64 MiB'
    others_are_served
}

@test "waiters that are slow to place do not hold up another user's" {
    pretend 'package:2 numa:1 l3:1 core:64 pu:1'
    serve 4096
    for ranks in 4000 4001; do
        claim_of $ranks wait 'width: 16' 'crowding: "allow"'
    done >slow
    pester slow claim 100
    others_are_served
}
