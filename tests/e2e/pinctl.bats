#!/usr/bin/env bats
# pinctl's commands.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

MASK=(sh -c 'grep Cpus_allowed_list /proc/self/status | cut -f2')

# misused PATTERN ARGUMENT...
misused() {
    exits 2 pinctl "${@:2}" && says err "^pinctl: .*$1" && has_lines 1 err && empty out
}

# pictured CORES: the picture fits 80 columns, is plain text, and has a box for each core.
pictured() {
    quietly pinctl && lacks out $'\e' || return
    (($(wc -L <out) <= 80)) || fail "too wide:" "$(cat out)" || return
    same "$(grep -Eo '\[ *[0-9][^]]*\]' out | wc -l)" "$1"
}

@test "pinctl status --json describes the daemon, the cores and the jobs" {
    hold job 2
    status_is '[.version, .host, .daemon.pretend, (.cores | length)]' "[1,\"${HOSTNAME%%.*}\",true,12]"
    alive "$(status_of .daemon.pid)"
    job=$(status_of '.jobs[0].job')
    status_is '.cores[6] | [.core, .cpus, .package, .numa, .state, .drained, .jobs, .foreign]' \
        "[6,\"6\",1,1,\"claimed\",false,[\"$job\"],[]]"
    status_is '.cores[7] | [.state, .jobs]' '["free",[]]'
    status_is '.jobs[0] | [has("parent"), .parent, .user, .cpus, .stopped, .shared]' \
        "[true,null,\"$(id -un)\",\"0,6\",false,false]"
    eventually status_is '.jobs[0].ranks[] | "\(.rank) \(.pid) \(.cpus)"' "$(sort job.out)"
}

@test "pinctl status shows who is on which core, then the jobs and the waiters" {
    hold first 8
    hold second 2
    queue third 4
    pictured 12
    says out '2 of 12 cores free' \
        '^ +0 +0 +\[ 0 A\] \[ 1 A\] \[ 2 A\] \[ 3 A\] \[ 4 B\] \[ 5 \.\]$' \
        '^ +1 +1 +\[ 6 A\] \[ 7 A\] \[ 8 A\] \[ 9 A\] \[10 B\] \[11 \.\]$' \
        "^A +$(status_of '.jobs[0].job') .* 0-3,6-9 " \
        "^1 +$(status_of '.waiting[0].job') .* 4 " '\. = free'
}

@test "pinctl status fits 384 cores into 80 columns" {
    pretend 'package:2 numa:4 l3:6 core:8 pu:2'
    hold job 1 --cpus-per-rank 100
    pictured 384
    same "$(grep -Eo '[0-9] A\]' out | wc -l)" 100
}

@test "pinctl status fits every recorded machine into 80 columns" {
    recorded_machine westmere-2x6-interleaved-ib
    for machine in "$PIN_TEST_SHARED"/topologies/*.xml; do
        pretend "$machine"
        pictured "$(status_of '.cores | length')"
        pinctl shutdown
    done
}

@test "a command's name cannot control the terminal or break the layout of pinctl status" {
    name=$'\e[2J\n\377流体計算流体計算流体計算流体計算流体計算流体計算流体計算流体計算'
    ln -s /bin/sh "$name"
    start job pinrun "./$name" "${HOLD[@]:1}"
    running job 1
    pictured 12
    says out '流体'
    iconv -f UTF-8 -t UTF-8 out >/dev/null
}

@test "pinctl free lists the CPUs of the wholly free cores" {
    pretend 'core:4 pu:2'
    same "$(pinctl free)" 0-7
    hold first 1 --exclude-cpus 0-1,4-7
    same "$(pinctl free)" 0-1,4-7
    hold second 3
    quietly pinctl free
    same "$(od -An -c out | xargs)" n
}

@test "pinctl free leaves out drained cores, and metrics counts a core that a user's jobs share once" {
    pretend 'core:4 pu:2'
    hold first 1 --exclude-cpus 2-7
    hold second 1 --exclude-cpus 2-7 --when-full share
    quietly pinctl drain 4
    same "$(pinctl free)" 2-3,6-7
    status_is '[.cores[] | select(.state == "free").cpus]' '["2-3","6-7"]'
    status_is '[.jobs[].shared, (.cores[0].jobs | length)]' '[true,true,2]'
    quietly pinctl metrics
    says out "^pin_user_cores.user=\"$(id -un)\". 1$"
}

@test "pinctl run gives a command its cores and arguments, but no PMI, and returns its status" {
    exits 3 pinctl run --cores 3 -- sh -c 'echo "$PIN_CPUS ${PMI_FD-none} $*"; exit 3' sh -n 2 --help
    same "$(cat out)" "0-2 none -n 2 --help"
    exits 127 pinctl run --cores=1 no-such-program
}

@test "pinctl run leaves a colon to the command, which may be a launcher with segments" {
    quietly pinctl run --cores 2 -- echo a : -n 1 b
    same "$(cat out)" "a : -n 1 b"
}

@test "pinctl run passes on --when-full and the time limits" {
    exits 124 pinctl run --cores 1 --timeout 1 --kill-after 1 -- sleep 300
    hold big 12
    exits 75 pinctl run --cores 1 --when-full fail -- true
    exits 75 pinctl run --cores 1 --wait-timeout=1s -- true
}

@test "pinctl run takes the options for output and stacks that the manual advises" {
    exits 124 pinctl run --cores 1 --timeout 0.5 --report-state-on-timeout -- sleep 300
    says err 'its stacks'
    start job pinctl run --cores 1 --line-buffered -- sh -c '(echo line; sleep 300) | sed p'
    running job 2
    end job
}

@test "a program that is removed while its job waits is said to be gone" {
    hold full 12
    cp /bin/echo program
    start job pinrun ./program
    eventually says job.err waiting
    rm program
    end full
    finishes 127 job
    says job.err "program './program' has been removed"
}

@test "pinctl run takes the option that its refusal of too many cores advises" {
    exits 125 pinctl run --cores 13 -- true
    says err 'add --oversubscribe'
    exits 0 pinctl run --cores 13 --oversubscribe -- printenv PIN_CPUS
    same "$(cat out)" 0-11
}

# bats test_tags=alone
@test "pinctl run keeps another launcher's ranks on the claimed core" {
    real_machine 2
    for launcher in 'mpirun.openmpi --allow-run-as-root' mpiexec.mpich; do
        # shellcheck disable=SC2086
        exits 0 taskset -c "${cores[1]}" pinctl run --cores 1 -- $launcher -n 1 "${MASK[@]}"
        same "$(cat out)" "${cores[1]}"
    done
}

# bats test_tags=alone
@test "pinctl run reports a process that leaves the claimed core" {
    real_machine 2
    start job taskset -c "${cores[1]}" pinctl run --cores 1 -- \
        sh -c 'taskset -c "$0" sleep 300 & wait' "${cores[0]}"
    eventually says job.err '^pinrun: .*(outside|escape|left|leav|widen)'
}

@test "pinctl shutdown returns when the daemon is gone, and jobs go on" {
    hold job 4
    daemon=$(status_of .daemon.pid)
    quietly pinctl shutdown
    eventually gone "$daemon"
    status_is "[.daemon.pid != $daemon, (.jobs[].ranks | length)]" '[true,4]'
    end job
}

@test "pinctl shutdown succeeds with no daemon, and starts none" {
    quietly pinctl shutdown
    no_daemon
}

@test "pinctl exits 2 with one message on a wrong command line, and starts no daemon" {
    misused stat stat
    misused --jso status --jso
    misused 'no value' --json=yes
    misused extra free extra
    misused --cores run -- true
    misused command run --cores 2
    misused 'needs a value' run --cores
    misused two run --cores two -- true
    misused "'0'" run --cores 0 -- true
    no_daemon
}

@test "pinctl fails when its output cannot be written" {
    exits 1 sh -c 'pinctl status >/dev/full'
    says err space
}

@test "the manual has every command and option of pinctl --help" {
    quietly pinctl --help
    mapfile -t words < <(grep -Eo -e '-[a-z][a-z-]+' -e 'pinctl [a-z]+' out | sed 's/pinctl/Ss/')
    says "$ROOT/man/pinctl.1" "${words[@]}"
}
