#!/usr/bin/env bats
# The limits in pinrun(1): each holds, and one past it is refused by name within 1 GB of memory.
# shellcheck disable=SC2016 # the ranks expand these

load helpers
load dialects

setup() {
    without_sanitizers
    pin_setup
    ulimit -v 1000000
}

# bytes COUNT CHARACTER
bytes() {
    head -c "$1" /dev/zero | tr '\0' "$2"
}

# lines COUNT TEXT
lines() {
    yes -- "$2" | head -n "$1"
}

# deals RANKS ARGUMENT...: the job is planned in full. The refusal of --stdin, which comes after
# the ranks are dealt, tells their number and saves printing them.
deals() {
    refused "the last rank is $(($1 - 1))\$" --stdin 2000000000 "${@:2}"
}

@test "the limits on the ranks of a job and of a host are enforced" {
    deals 1048576 -n 1048576 -H 'n[1-64]' true
    refused 'from 1 to 1048576' -n 1048577 true
    refused 'from 1 to 1048576' -n 2000000000 true
    refused 'the most is 1048576' -n 1048576 true : -n 1 true
    refused 'the most is 1048576' -H 'n[1-65536]:1048576' true
    plan -n 16384 --oversubscribe true
    same "$(jq '.ranks | length' out)" 16384
    refused 'the most for one host is 16384' -n 16385 true
    write ranks 'rank 1048576=a slot=0'
    refused ':1: a job has at most 1048576 ranks' -rf ranks true
}

@test "the limits on a host list's hosts, entries and ranges are enforced" {
    deals 65536 -H 'n[1-65536]' true
    refused 'at most 65536 hosts' -H 'n[0-65536]' true
    refused 'at most 65536 hosts' -H 'n[1-999999999][1-999999999][1-999999999]' true
    SLURM_JOB_NODELIST='n[1-999999999]' refused 'at most 65536 hosts' true
    deals 262144 -f <(lines 4 'n[1-65536]') true
    refused ':5: .*262144 of them by ranges' -f <(lines 5 'n[1-65536]') true
    lines 1048576 a >hosts
    deals 1048576 -f hosts true
    refused 'at most 1048576 entries' -f hosts true : -f hosts true : -f hosts true
    echo a >>hosts
    refused ':1048577: .*at most 1048576 entries' -f hosts true
    hosts_are n12345678 -H 'n[1][2][3][4][5][6][7][8]' true
    refused 'up to 8 in a name' -H 'n[1][2][3][4][5][6][7][8][9]' true
    hosts_are "$(bytes 255 a)" -H "$(bytes 255 a)" true
    refused 'at most 255' -H "$(bytes 256 a)" true
}

@test "the limit on CPU numbers is enforced" {
    cpus_are 0 --exclude-cpus 65535 true
    refused 'below 65536' --exclude-cpus 0-65536 true
    refused 'below 65536' -bind-to user:4000000000 true
    refused 'below 65536' --cpu-set 0-99999999999999999999 true
    write ranks 'rank 0=a slot=0-2000000000'
    refused 'below 65536' -rf ranks true
}

@test "the limits on a topology's size and on GPUs per rank are enforced" {
    ON=/dev/zero refused 'larger than 64 MiB' true
    ON='pack:16385 pu:1' refused 'more than 16384 CPUs' true
    refused 'from 1 to 256' --gpus-per-rank 257 true
}

@test "the limits on the size, lines and words of input files are enforced" {
    { printf 'a #' && bytes $((1048576 - 3)) x; } >longest
    hosts_are a -f longest true
    refused ':1: .*longer than 1 MiB' -f <(cat longest - <<<x) true
    { echo a && yes "#$(bytes 1000 x)"; } | head -c 64M >largest
    hosts_are a -f largest true
    refused 'larger than 64 MiB' -f <(cat largest - <<<'') true
    refused 'larger than 64 MiB' -rf <(yes) true
    refused 'larger than 64 MiB' -configfile <(yes)
    refused 'not plain text' -f /dev/zero true
    deals 1 -configfile <(echo true "$(lines 262143 a | paste -sd' ')")
    refused 'more than 262144 words' -configfile <(lines 1000000 "a a a a a a a a a a a \\")
    write nested '-configfile nested'
    refused ':1: -configfile belongs on the command line' -configfile nested
}

@test "the limits on segments, options and the size of a job's description are enforced" {
    deals 16384 -genvnone -configfile <(lines 16384 true)
    refused 'at most 16384 segments' -configfile <(lines 16385 true)
    # With -configfile, `deals` has five options of its own, and `refused` four.
    deals 1 -configfile <(seq -f '-genv A%.0f 1' 4091 && echo true)
    refused 'at most 4096 options' -configfile <(seq -f '-genv A%.0f 1' 4093 && echo true)
    deals 64 -configfile <(lines 4091 '-genv A 1' && lines 64 true)
    refused 'all segments 262144' -configfile <(lines 4091 '-genv A 1' && lines 65 true)
    LARGE=$(bytes 100000 x) refused 'more than 256 MiB' -configfile <(lines 16384 true)
    refused 'more than 256 MiB' -rf <(seq -f 'rank %.0f=a slot=65535' 0 200000) true
    refused 'more than 256 MiB' -H 'n[1-4096]' -ppn 256 --cpu-set 65280-65535 \
        --bind-to cpu-list:ordered true
}

@test "the limits on a sweep's values and log are enforced" {
    refused 'over 100000000 values' --sweep 0..100000000 true
    refused 'over 100000000 values' --sweep 1..4000000000000000000 true
    refused 'not plain text' --sweep @/dev/zero true
    refused ':1: .*longer than 64 KiB' --sweep @<(bytes 65537 x) true
    refused ':1: .*longer than 64 KiB' --sweep @<(tr '\0' x </dev/zero) true
    quietly pinrun --sweep @<(bytes 65536 x) sh -c 'echo ${#PIN_TASK_VALUE}'
    same "$(<out)" 65536
    exits 3 pinrun --sweep 1..100000000 --fail-fast --jobs 1 sh -c 'exit 3'
    lines 100000001 1 >values
    refused 'values has over 100000000 values' --sweep @values true
    refused ':1: .*longer than 64 MiB' --sweep 1..2 --resume --log /dev/zero true
}

# speaks STATUS PROGRAM: a rank sends what this awk program prints, and waits for a last reply.
speaks() {
    exits "$1" pinrun bash -c '{ awk "BEGIN { $1 }"; echo cmd=get_maxes; } >&"$PMI_FD" &
        grep -m 1 -q cmd=maxes <&"$PMI_FD" || sleep 300; wait' - "$2"
}

@test "the limits on PMI-1 requests and data are enforced" {
    # With the 20 bytes before it, a value of this length makes a line of 64 KiB.
    local value='for (v = "x"; length(v) < 65516;) v = v v; v = substr(v, 1, 65516);'
    speaks 0 "$value"'print "cmd=put key=k value=" v'
    speaks 125 "$value"'print "cmd=put key=k value=x" v'
    one_message err 'rank 0 .*PMI request of more than 64 KiB'
    speaks 125 "$value"'for (;;) printf "%s", v'
    one_message err 'PMI request of more than 8 MiB'
    speaks 0 "$value"'while (i++ < 1100) print "cmd=put key=k value=" v'
    speaks 0 "$value"'while (i++ < 1000) print "cmd=put key=" i " value=" substr(v, 9)'
    speaks 125 "$value"'for (;;) print "cmd=put key=" i++ " value=" substr(v, 9)'
    one_message err 'PMI data on one host of more than 64 MiB'
    speaks 125 "$value"'print "mcmd=spawn"; for (;;) print "arg" i++ "=" v'
    one_message err 'PMI data on one host of more than 64 MiB'
}

@test "the limit on the names that ranks publish is enforced" {
    local port='for (v = "x"; length(v) < 65000;) v = v v; v = substr(v, 1, 65000);'
    local publish='print "cmd=publish_name service=" ++i " port=" v;'
    speaks 125 "$port for (;;) $publish"
    one_message err 'published more than 64 MiB'
}
