#!/usr/bin/env bats
# What a sweep reads and writes: values, output and the log.
# shellcheck disable=SC2016,SC2154 # tasks expand their own variables; helpers.bash sets the rest

load helpers
load sweep

# gives SOURCE EXPECTED: the values, each in brackets.
gives() {
    quietly pinrun --sweep "$1" --jobs 1 printf '[%s]\n' {} && same "$(tr -d '\n' <out)" "$2"
}

# refused PATTERN ARGUMENT...
refused() {
    exits 125 pinrun "${@:2}" && one_message err "$1" && empty out
}

@test "a sweep's ranges go up, down, in steps and with leading zeros" {
    gives -1..1 '[-1][0][1]'
    gives 10..1..4 '[10][6][2]'
    gives 09..10 '[09][10]'
    for range in 1-5 1.. 0.1..0.5 1..5..0 a..c 1..99999999999999999999 ''; do
        refused 'A\.\.B' --sweep "$range" echo
    done
    refused 'most' --sweep 1..1000000000 echo
}

@test "a sweep's list of values reads the same however it was saved, also from a pipe" {
    printf '\xef\xbb\xbfa b\r\n\r\n\t#c \r\nd\re' >list
    gives @list '[a b][#c][d][e]'
    gives @- '[a b][#c][d][e]' <list
    gives @- '[a b][#c][d][e]' < <(cat list)
    iconv -t UTF-16 list >wide
    refused UTF-8 --sweep @wide echo
    { echo first && head -c 70000 /dev/zero | tr '\0' x; } >long
    refused 'long:2: .*64 KiB' --sweep @long echo
    refused 'no such file' --sweep @missing echo
    refused 'directory' --sweep @. echo
    exits 0 pinrun --sweep @/dev/null echo
    one_message err 'no value'
}

@test "a sweep runs a slow pipe's values as they come, and holds no core meanwhile" {
    mkfifo values
    exec 8<>values
    INPUT=values start sweep pinrun --sweep @- echo {} 8>&-
    echo one >&8
    running sweep 1
    eventually status_is .jobs '[]'
    echo two >&8
    running sweep 2
    eventually status_is .jobs '[]'
    end sweep
}

@test "a sweep's values are arguments, never shell text" {
    printf '%s\n' '$(touch x); {#} * "q"' $'\xff' >list
    gives @list '[$(touch x); {#} * "q"]['$'\xff]'
    for options in -ec -Ec '-c -e' '-c --' '--norc -eo pipefail -c'; do
        # shellcheck disable=SC2086 # several words
        refused PIN_TASK_VALUE --sweep @list env bash $options 'echo {}'
    done
    quietly pinrun --sweep @list sh /dev/null -c {}.conf
    quietly pinrun --sweep @list --jobs 1 sh -c 'printf "%s\n" "$PIN_TASK_VALUE"'
    cmp out list
    [[ ! -e x ]]
}

@test "a task's value also goes into its directory and variables" {
    mkdir a b
    printf '%s\n' a "$WORK/b" >list
    for ranks in '' -n=1; do
        quietly pinrun --sweep @list --jobs 1 $ranks -wdir {} -x 'N={#}' sh -c 'echo "$N $(pwd -P)"; cat'
        same "$(xargs <out)" "1 $WORK/a 2 $WORK/b"
    done
}

@test "the tasks' lines stay whole, past a slow reader too" {
    exits 0 bash -c 'pinrun --sweep 1..8 sh -c "yes {}{}{} | head -n 200000; printf {}{}{}" |
        { sleep 0.2; sort | uniq -c; }'
    same "$(xargs <out)" "$(for n in {1..8}; do echo "200001 $n$n$n"; done | xargs)"
    exits 141 bash -c 'set -o pipefail; pinrun --sweep 1..1000000 echo {} | head -n 1'
    all_clear
}

@test "each task can have an output file or a label" {
    printf '%s\n' a ../b 5% .. >list
    quietly pinrun --sweep @list --task-output 'o/{}' sh -c 'echo "$0"; printf "$PIN_TASK" >&2' {}
    empty out
    same "$(cat o/a o/..%2Fb o/5%25 o/%2E%2E | xargs)" "a 1../b 25% 3.. 4"
    echo cases/5%r/ | quietly pinrun --sweep @- --task-output '{}/{}' echo x
    same "$(cat cases/5%r/cases%2F5%25r%2F)" x
    quietly pinrun --sweep @list --jobs 1 -prepend-pattern '%r={}: ' echo x
    same "$(xargs <out)" "1=a: x 2=../b: x 3=5%: x 4=..: x"
    exits 125 pinrun --sweep 1..3 --jobs 1 --task-output 'list/{}' --log log true
    same "$(logged .status)" "125 125 125"
}

@test "tasks with equal values never overwrite each other's output" {
    printf '%s\n' a b a >list
    refused "value 3, 'a'.*\{#\}" --sweep @list --task-output 'o/{}' echo '{#}'
    [[ ! -e o ]]
    printf "%s\n" a b a | exits 125 pinrun --sweep @- --jobs 1 --task-output 'o/{}' echo '{#}'
    same "$(cat o/a)" 1
    quietly pinrun --sweep @list --task-output 'o/{}.{#}' echo '{#}'
    same "$(cat o/a.* | xargs)" "1 3"
}

@test "--resume warns of other variables or another directory, and keeps no value in the log" {
    quietly pinrun --sweep 1..1 --log log -x A=secret -x B=2 true
    lacks log secret
    quietly pinrun --sweep 1..2 --log log --resume -x B=2 -x A=secret true
    exits 0 pinrun --sweep 1..3 --log log --resume -x A=secret -x B=3 true
    one_message err 'warning: log .*other variables'
    exits 0 pinrun --sweep 1..4 --log log --resume -x A=secret -x B=2 -wdir tmp true
    one_message err 'warning: log .*-wdir'
}

@test "--resume runs what failed and what is new" {
    task=(--log log sh -c 'echo {}; [ {} != 2 ] || [ -e mended ]')
    exits 1 pinrun --sweep 1..3 "${task[@]}"
    exits 0 pinrun --sweep 1..4 --resume --dry-run "${task[@]}"
    one_message err "2 tasks.*'echo 2;"
    touch mended
    seq 4 | quietly pinrun --sweep @- --resume "${task[@]}"
    same "$(sort out | xargs)" "2 4"
    exits 0 pinrun --sweep 1..4 --resume "${task[@]}"
    one_message err 'nothing was run'
    empty out
    same "$(logged .status)" "0 1 0 0 0"
}

# Users keep their logs, so this one must stay readable as it stands.
@test "a sweep's log of version 1 is resumed, whatever a later release has added" {
    cat >log <<'END'
{"format":"pin-sweep-log","version":1,"sweep":"@list","commands":[["sh","-c","cd .\necho {#}"]],"new":1}
{"task":1,"value":"a\tb","host":"n","cpus":"0","start":1.000,"seconds":0.001,"status":139,"signal":11}
{"task":2,"value":"m?ller ö","host":"n","cpus":"0","start":1.000,"seconds":0.001,"status":0,"signal":0,"new":1}
{"new":1}
END
    printf 'a\tb\nm\xfcller ö\n' >list
    quietly pinrun --sweep @list --log log --resume sh -c $'cd .\necho {#}'
    same "$(cat out)" 1
    same "$(tail -n 1 log | jq -r .value)" $'a\tb'
}

@test "a sweep's log is resumed however an editor has saved it" {
    task=(--jobs 1 --log log sh -c 'echo {}')
    quietly pinrun --sweep 1..2 "${task[@]}"
    mv log first
    for edit in 's/\n/\r\n/g' 's/\n/\r/g' 's/\n$//' 's/^/\xef\xbb\xbf/'; do
        sed -z "$edit" first >log
        for last in 3 4; do
            quietly pinrun --sweep 1..$last --resume "${task[@]}"
            same "$(cat out)" $last
        done
    done
}

@test "a task whose output was lost is not logged as done" {
    exits 125 bash -c 'pinrun --sweep 1..20 --log log echo {} >/dev/full'
    same "$(logged .task)" ""

    rm log
    mkfifo stalled
    exec 8<>stalled
    exits 1 dd if=/dev/zero of=stalled bs=4096 oflag=nonblock
    start sweep bash -c 'exec pinrun --sweep 1..2 --jobs 1 --log log sh -c "echo; : >ran.{}" >stalled' 8>&-
    eventually test -e ran.1
    eventually status_is .jobs '[]'
    same "$(logged .task; echo ran.*)" $'\nran.1'
    INPUT=stalled start reader cat 8>&-
    finishes 0 sweep
    same "$(logged .task)" "1 2"
}

@test "a sweep touches no other sweep's log, and no other file" {
    quietly pinrun --sweep 1..3 --log log true {}
    printf precious >notes
    cp log kept
    refused -resume --sweep 1..3 --log log true {}
    refused 'another command' --sweep 1..3 --log log --resume false {}
    refused 'same values' --sweep 2..4 --log log --resume true {}
    refused 'not the log' --sweep 1..3 --log notes --resume true {}
    cmp log kept
    same "$(cat notes)" precious

    sed '1s/"version":1/"version":2/' kept >log
    refused 'later release' --sweep 1..3 --log log --resume true {}
    sed '1s/"version":1/"version":"1"/' kept >log
    refused 'not the log' --sweep 1..3 --log log --resume true {}
    sed '3s/.*/garbage/' kept >log
    refused 'log:3:' --sweep 1..3 --log log --resume true {}
    refused 'no space' --sweep 1..3 --log /dev/full true

    start sweep pinrun --sweep 1..1 --log busy "${STAY[@]}"
    running sweep 1
    refused 'another sweep' --sweep 1..1 --log busy --resume "${STAY[@]}"
}

@test "a sweep's --dry-run shows one task, and options that cannot work are refused" {
    exits 0 pinrun --sweep 3..9 --dry-run --json --topology "$TWO_BY_SIX" -hosts a,b -n 2 --log log echo x{}
    one_message err "7 tasks.*'echo' 'x3'"
    same "$(jq -c '[.ranks[].host]' out)" '["a","a"]'
    [[ ! -e log ]]
    refused -log --sweep 1..2 --resume true
    refused -log --sweep 1..2 --report true
    refused -stdin --sweep 1..2 --stdin all true
    refused 'one host' --sweep 1..2 -ppn 2 true
    refused '\{\}' --sweep 1..2 --task-output all.txt true
    refused -sweep --jobs 2 true
}
