#!/usr/bin/env bats
# pinctl history: what it says of ended jobs, and what its store survives.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest
# shellcheck disable=SC2030,SC2031 # each test sets its own HOME

load helpers
load history
load system

SAMPLES=$ROOT/tests/formats/0.2

@test "the history has a job's command, directory, cores, status, cause, use and output" {
    mkdir 'a dir' && cd 'a dir'
    exits 3 pinrun --name fit -n 2 python3 -c 'import os, sys, time
held = b"x" * (50 << 20)
while time.process_time() < 0.2: pass
open("done" + os.environ["PIN_RANK"], "w")
while not (os.path.exists("done0") and os.path.exists("done1")): time.sleep(0.01)
sys.exit(3)'
    history_is '.[] | [.name, .directory, .output, .errors, .status, .cause, .ranks, .cores]' \
        "[\"fit\",\"$PWD\",\"$PWD/out\",\"$PWD/err\",3,\"failed\",2,2]"
    history_is '.[] | [.hosts[].cpus, (.message | test("rank . .* status 3"))]' '["0,6",true]'
    history_is '.[] | [.cpu_ms >= 400, .core_ms >= 400, .run_ms >= 200, .peak_bytes >= 104857600]' \
        '[true,true,true,true]'
    quietly pinctl history
    says out "fit +3 failed .* 2 +[0-9]+% +1[0-9][0-9]M .*:0,6 +$PWD +$PWD/out +python3 -c "
    quietly pinctl history fit
    says out '^  status +3 failed' '^  cause +rank' "^  errors +$PWD/err" '^  cores +2, held'
}

@test "a sweep, pinctl run and a link are one job each, and a dry run is none" {
    quietly pinrun --sweep 1..6 --jobs 3 -n 2 sleep 0.1
    quietly pinctl run --cores 4 -- true
    quietly "$BUILD/compat/mpirun" -np 1 true : -np 2 echo
    quietly pinrun --dry-run true
    history_is 'map([.command, .sweep, .cause])' \
        '[["sleep 0.1","1..6","succeeded"],["true","","succeeded"],["true : echo","","succeeded"]]'
    history_is '[.[0].cores <= 6, .[0].core_ms >= 1200, .[1].cores, .[2].cores]' '[true,true,4,3]'
    same "$(ls history/running)" ""
}

@test "a job on several hosts has each one's CPUs, and their cores together" {
    install /dev/stdin rsh <<<'#!/bin/sh
PIND_DIR=$PWD/$1 exec sh -c "$2"'
    quietly env PIN_RSH="$WORK/rsh" pinrun -hosts a:2,b:1 -n 3 true
    history_is '.[] | [.cores, (.hosts | map(.host + ":" + .cpus) | sort)]' '[3,["a:0,6","b:0"]]'
    PIND_DIR=a pinctl shutdown && PIND_DIR=b pinctl shutdown
}

@test "the history tells a time limit, a full host, a signal, a cancel and a missing program apart" {
    exits 124 pinrun --timeout 0.05 sleep 300
    exits 124 pinrun sh -c 'exit 124'
    exits 127 pinrun no-such-program
    hold first 12
    exits 75 pinrun --when-full fail true
    queue second 1 --name second
    quietly pinctl cancel second
    end first
    history_is 'map([.cause, .status, .run_ms != null] | join(" ")) | join(", ")' "$(printf %s \
        'timeout 124 true, failed 124 true, failed 127 false, interrupted 143 true, ' \
        'no-room 75 false, cancelled 143 false')"
}

@test "a failed sweep's record says which tasks failed" {
    exits 1 pinrun --sweep 0..2 sh -c 'exit {}'
    history_is '.[].message' '2 of 3 tasks failed: 1, 2'
}

@test "a job's wait is kept apart from its run time" {
    hold first 12
    start second pinrun --name second true
    eventually running_record_has "${pid[second]}" "$WAIT_FIELD >= 1000"
    end first
    finishes 0 second
    history_is '.[1] | [.wait_ms >= 1000, .run_ms < .wait_ms]' '[true,true]'
}

@test "a job that is over before its first record is due is written once, with all that is known" {
    without_sanitizers
    cc -shared -fPIC -o stopped_clock.so -xc - <<<'#include <time.h>
        int clock_gettime(clockid_t id, struct timespec *at) {
            *at = (struct timespec){1};
            return 0;
        }'
    quietly pinrun true
    touch -d @0 history/running
    LD_PRELOAD=$PWD/stopped_clock.so exits 3 pinrun --name brief -n 2 sh -c 'exit 3'
    same "$(stat -c %Y history/running)" 0
    history_is '.[] | [.command, .directory, .output, .status, .ranks, .cores]' \
        "[\"sh -c 'exit 3'\",\"$PWD\",\"$PWD/out\",3,2,2]" brief
}

@test "a job whose head is killed while it waits for cores is in the history" {
    hold first 12
    start job pinrun --name patient --when-full wait true
    eventually running_record_has "${pid[job]}" '$3 == "waiting"'
    kill -KILL "${pid[job]}"
    finishes 137 job
    history_is 'map([.name, .cause, .run_ms])' '[["patient","killed",null]]'
}

@test "a job whose head is killed is in the history once, however many look at a time" {
    hold job 3 --name victim
    eventually running_record_has "${pid[job]}" "$CORES_FIELD == 3"
    history_is length 0
    exits 1 pinctl history victim
    says err 'has not ended'
    kill -KILL "${pid[job]}"
    finishes 137 job
    for reader in a b c d; do
        start $reader pinctl history
    done
    for reader in a b c d; do
        finishes 0 $reader
        same "$(grep -c 'victim  137 killed' $reader.out)" 1
    done
    history_is 'map([.cause, .status, .cores, .run_ms > 0])' '[["killed",137,3,true]]'
    same "$(ls history/running)" ""
}

@test "a job that ran when its host went down is in the history once, with that cause" {
    needs_root
    echo 00000000-0000-0000-0000-000000000000 >boot
    start job unshare --mount sh -c 'mount --bind boot /proc/sys/kernel/random/boot_id && exec "$@"' \
        - pinrun "${HOLD[@]}"
    eventually running_record_has "${pid[job]}" "$CORES_FIELD == 1"
    kill -KILL "${pid[job]}"
    finishes 137 job
    history_is 'map(.cause)' '["rebooted"]'
    history_is 'map(.cause)' '["rebooted"]'
}

@test "hosts that share a home each write their own log, and leave each other's jobs running" {
    needs_root
    there=(unshare --uts --pid --fork --kill-child --mount-proc sh -c 'hostname far && exec "$@"' -)
    start far "${there[@]}" env PIND_DIR="$WORK/far" pinrun "${HOLD[@]}"
    running far 1
    eventually compgen -G 'history/running/*'
    quietly pinrun true
    history_is 'map(.command)' '["true"]'
    kill -TERM "$(pgrep -P "${pid[far]}")"
    finishes 143 far
    history_is 'map(.cause)' '["interrupted","succeeded"]'
    says history/ended-far.log interrupted
}

@test "jobs with the same id are all listed, and the id means the latest" {
    needs_root
    exits 0 unshare --pid --fork --mount-proc sh -c 'for status in 4 5; do
        echo 99 >/proc/sys/kernel/ns_last_pid && pinrun sh -c "exit $status"
    done; pinctl shutdown'
    history_is '[(map(.job) | unique | length), (map(.key) | unique | length)]' '[1,2]'
    id=$(history_of '.[0].job') key=$(history_of '.[0].key')
    history_is 'map(.status)' '[4,5]' "$id"
    history_is 'map(.status)' '[4]' "$key"
    exits 5 pinctl wait "$id"
}

@test "arguments and paths stay text in the history, and a shell reads the command back" {
    words=(printf '%s|' $'tab\there' $'new\nline' $'\e[2J' "it's" 'back\slash' '"' '' $'\xff' 'é$x')
    directory=$WORK/$'d\t\n\\\e'
    mkdir "$directory"
    quietly env -C "$directory" pinrun "${words[@]}"
    mv out expected
    bash -c "$(history_of '.[].command')" | cmp - expected
    same "$(history_of '.[].directory')" "$directory"
    for choice in --last=1 "$(history_of '.[].job')"; do
        quietly pinctl history "$choice"
        lacks out $'[\e\t]'
    done
    quietly pinrun true "$(printf '%0100000d' 0)"
    history_is '.[1].command | [length < 5000, endswith("...")]' '[true,true]'
}

@test "--since, --last and names choose among jobs, and mistakes are explained" {
    lay_out_history
    history_is 'map(.name)' '["lost one"]' --last 1
    history_is 'map(.status)' '[0,137]' fit --last 2
    for since in 2026-03-02 '2026-03-02 00:00' 2026-03-02T00:00:00Z @1772409600; do
        TZ=UTC history_is 'map(.cause)' '["killed","lost"]' --since "$since"
    done
    quietly pinrun true
    for since in 5m 1h30m yesterday; do
        history_is 'map(.command)' '["true"]' --since $since
    done
    for since in 7 2026-02-30 soon ''; do
        exits 2 pinctl history --since "$since"
        says err 'such as 12h'
    done
    exits 1 pinctl history nobody
    says err "no job 'nobody'"
}

@test "on a terminal the history shows the last jobs, and fits the screen" {
    quietly pinrun --sweep 1..1 true "$(printf '%0200d' 0)"
    for key in {10..40}; do
        sed -E "s/\t[0-9a-f]{16}\t/\t00000000000000$key\t/" history/ended-"$(hostname -s)".log
    done >history/ended-copies.log
    quietly env NO_COLOR=1 script -qec 'stty cols 80; pinctl history' /dev/null
    has_lines 22 out
    says out 'last 20 of 32' 'true 0+\.\.\.'
    lacks out '.{82}'
}

@test "a job runs as ever without a home, with a read-only one, or with the history off" {
    unset PIN_HISTORY XDG_STATE_HOME
    quietly env -u HOME pinrun true
    exits 1 env -u HOME pinctl history
    says err 'no HOME'
    quietly env HOME=/proc pinrun true
    export HOME=$WORK/home
    quietly env PIN_HISTORY=off pinrun true
    [[ ! -e home && ! -e off ]]
    (ulimit -f 0 && pinrun true 2>&1) | cmp - /dev/null
    history_is length 0
    quietly pinrun true
    history_is length 1
    same "$(stat -c %a home/.local/state/pin/history{,/ended-*} | xargs)" '700 600'
}

@test "a job that ends on a full disk keeps its status, and others run without a record" {
    needs_root
    mkdir history
    start disk unshare --mount sh -c 'mount -t tmpfs -o size=64k none history && echo && sleep 300'
    running disk 1
    export PIN_HISTORY=/proc/${pid[disk]}/root$WORK/history
    start job pinrun sh -c 'until [ -e go ]; do sleep 0.02; done; exit 7'
    eventually running_record_has "${pid[job]}" "$CORES_FIELD == 1"
    exits 1 dd if=/dev/zero of="$PIN_HISTORY/ballast"
    quietly pinrun true
    exits 0 pinrun --detach true
    says err 'status may be lost.*No space'
    touch go
    finishes 7 job
    eventually status_is .jobs "[]"
    history_is 'map([.status, .cause])' '[[7,"failed"]]'
    rm "$PIN_HISTORY/ballast"
    history_is 'map([.status, .cause])' '[[7,"failed"]]'
    same "$(ls "$PIN_HISTORY/running")" ""
}

@test "a job runs and ends while the history's file server does not answer" {
    needs_root
    without_sanitizers
    [[ -c /dev/fuse ]] || skip "needs FUSE"
    mkdir history
    pinctl status >/dev/null
    quietly unshare --mount sh -c 'exec 5<>/dev/fuse &&
        mount -i -t fuse -o fd=5,rootmode=40000,user_id=0,group_id=0 silent history &&
        pinrun echo ran 5>&-'
    same "$(cat out)" ran
}

@test "a job's end reaches a history that is slower than pinrun waits for" {
    without_sanitizers
    quietly pinrun true
    exits 3 strace -fo trace -P "$PIN_HISTORY" -e inject=openat:delay_enter=900ms \
        -e inject=openat2:error=EAGAIN pinrun sh -c 'exit 3'
    history_is 'map([.cause, .status])' '[["succeeded",0],["failed",3]]'
    same "$(ls history/running)" ""
}

@test "a job's first record takes a thread only where the history is not on a local disk" {
    without_sanitizers
    quietly pinrun true
    quietly strace -o trace -e trace=openat,openat2 pinrun true
    if (($(stat -c %Hd history) != 0)) && grep -q '^openat2.* = [0-9]' trace; then
        says trace '"running"'
    else
        lacks trace '"running"'
    fi
    quietly strace -o trace -e trace=openat,openat2 -e inject=openat2:error=EAGAIN pinrun true
    lacks trace '"running"'
    history_is length 3
}

@test "a torn or damaged record costs no other" {
    quietly pinrun echo first
    log=$(echo history/ended-*.log)
    whole=$(<"$log")
    printf %s "${whole::-9}" >>"$log"
    quietly pinrun echo second
    head -c 300 /dev/zero >>"$log"
    quietly pinrun echo third
    : >history/running/0123456789abcdef
    mkfifo history/ended-fifo.log history/running/1123456789abcdef
    history_is 'map(.command)' '["echo first","echo second","echo third"]'
    sed -i -e 's/$/\r/' -e '1s/^/\xef\xbb\xbf/' "$log"
    history_is length 3
    printf '2\tsomething new\n' >>"$log"
    exits 0 pinctl history
    says err '1 of the jobs .* later release'
    has_lines 4 out
}

@test "the history stays within 64 MiB by dropping its oldest logs, and nothing else" {
    quietly pinrun echo kept
    truncate -s 4M history/ended-"$(hostname -s)".log history/other.log
    for day in {10..27}; do
        truncate -s 4M "history/ended-old.$day.log"
        touch -d "2020-01-$day" "history/ended-old.$day.log" history/other.log
    done
    quietly pinrun echo rotates
    quietly pinrun echo new
    (($(stat -c %s history/ended-* | paste -sd+) <= 64 << 20))
    [[ ! -e history/ended-old.13.log && -e history/ended-old.14.log && -e history/other.log ]]
    history_is 'map(.command)' '["echo kept","echo rotates","echo new"]'
}

@test "nobody reads another's history, and root with a user's HOME leaves it alone" {
    needs_root
    share_programs
    install -d -o 54321 -m 755 ana
    unset PIN_HISTORY XDG_STATE_HOME
    export HOME=$WORK/ana
    quietly pinrun true
    same "$(ls -A ana)" ""
    quietly "${ANA[@]}" env PIND_DIR="$WORK/ana/pind" pinrun echo secret
    quietly pinrun true
    quietly "${ANA[@]}" pinctl history
    has_lines 2 out
    exits 1 "${BO[@]}" pinctl history
    lacks out secret
    exits 1 pinctl history
    says err "another user's"
}

@test "the history that release 0.2 stored is read, and its JSON keeps every field" {
    lay_out_history
    quietly pinctl history --json
    python3 "$ROOT/tests/programs/samples.py" same "$SAMPLES/history.json" out
}
