#!/usr/bin/env bats
# Under the system daemon a job comes first on its own cores. tests/guest/favour.bats has the rest.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # ranks expand their own variables; helpers.bash sets the rest
# bats file_tags=alone

load helpers
load system
load favour

setup() {
    pin_setup
    needs_root
    share_programs
    real_machine 2
    pinctl shutdown
    rm -rf "$PIND_DIR"
    home=$(cgroup_of $$)
    [[ -w $home/cpu.shares || -w $home/cgroup.controllers ]] || skip "needs the cpu controller"
}

teardown() {
    pin_teardown
    [[ ! ${limited-} ]] || eventually rmdir "$limited"
}

favoured_job() {
    as "$@"
    running "$1" "$2"
    rank=$(pids_of "$1" | head -n 1)
    eventually favoured "$rank"
    cgroup=$(cgroup_of "$rank")
}

# ask REQUEST PREFIX...: prints the daemon's reply.
ask() {
    "${@:2}" /usr/bin/python3 -c '
import os, socket, sys
with socket.socket(socket.AF_UNIX) as daemon:
    daemon.connect(os.environ["PIND_DIR"] + "/socket")
    daemon.sendall(sys.argv[1].encode() + b"\n")
    print(daemon.makefile().readline())' "$1"
}

key_of_job() {
    basename "$PIND_DIR"/claims/*.json .json
}

@test "a rank and its children are favoured, its launcher is not, and the cgroup ends with the job" {
    serve
    start job "${ANA[@]}" pinrun -n 1 sh -c 'sleep 300 & echo "0 $$ $!"; wait'
    running job 1
    read -r _ rank child <job.out
    eventually favoured "$rank" "$child"
    eventually weighs "$rank" '>= 10000'
    in_cgroup "$home" "$(agent_of job)"
    status_is '[(.daemon.favour | test("^cgroup-v[12]$")), .jobs[].favoured]' '[true,true]'
    cgroup=$(cgroup_of "$rank")
    end job
    eventually test ! -e "$cgroup"
}

@test "ranks that keep every core busy have less weight than one that leaves a core unclaimed" {
    serve
    start job "${ANA[@]}" pinrun -n "${#cores[@]}" sh -c 'echo "$PIN_RANK $$"; while :; do :; done'
    running job "${#cores[@]}"
    rank=$(pids_of job | head -n 1)
    eventually favoured "$rank"
    eventually weighs "$rank" '< 10000'
}

@test "the favour follows a rank that moves off a shared core" {
    serve
    as filler $((${#cores[@]} - 1)) "${BO[@]}"
    running filler $((${#cores[@]} - 1))
    favoured_job first 1 "${ANA[@]}"
    as second 1 "${ANA[@]}" env PIN_WHEN_FULL=share
    running second 1
    end filler
    eventually status_is '[.jobs[] | .favoured, .left_ranks]' '[true,null,true,null]'
    distinct $((2 * $(expand "${cores[0]}" | wc -l))) "$(mask_of "$rank")" "$(mask_of "$(pids_of second)")"
}

@test "a process that outlives its job goes back to the cgroup that it came from" {
    serve
    start job "${ANA[@]}" pinrun -n 1 sh -c '
        setsid sleep 300 >/dev/null 2>&1 & echo "0 $!"
        until [ -e go ]; do sleep 0.05; done'
    running job 1
    eventually favoured "$(pids_of job)"
    touch go
    finishes 0 job
    eventually in_cgroup "$home" "$(pids_of job)"
}

@test "a killed daemon leaves no favour, even without its folder, and the job goes on" {
    serve
    favoured_job job 1 "${ANA[@]}"
    kill -STOP "${pid[daemon]}"
    rm -r "$PIND_DIR"
    kill -KILL -- "-${pid[daemon]}"
    eventually test ! -e "$cgroup"
    in_cgroup "$home" "$rank"
    alive "$rank"
}

@test "the next daemon removes what one that was killed with its cleaner left, and favours anew" {
    serve
    favoured_job job 1 "${ANA[@]}"
    kill -KILL "$(pgrep -P "${pid[daemon]}")"
    kill_daemon
    test -e "$cgroup"
    serve
    test ! -e "$cgroup"
    eventually favoured "$rank"
}

@test "jobs lose the favour while they share a core, and the one that stays regains it" {
    serve
    favoured_job first 1 "${ANA[@]}" taskset -c "${cores[0]}"
    as second 1 "${BO[@]}" env PIN_WHEN_FULL=share taskset -c "${cores[0]}"
    running second 1
    eventually status_is '[.jobs[] | .favoured, .favour_note]' \
        '[false,"it shares cores",false,"it shares cores"]'
    in_cgroup "$home" "$rank"
    in_cgroup "$home" "$(pids_of second)"
    end second
    eventually favoured "$rank"
}

@test "a rank that leaves its cores lives on without the favour, and is reported" {
    serve
    favoured_job job 1 "${ANA[@]}"
    own=$(mask_of "$rank")
    "${ANA[@]}" taskset -pc "$(mask_of $$)" "$rank"
    eventually in_cgroup "$home" "$rank"
    status_is '.jobs[] | [.favoured, .left_ranks]' '[false,[0]]'
    says daemon.err 'rank 0 of job .* has left CPUs'
    "${ANA[@]}" taskset -pc "$own" "$rank"
    eventually favoured "$rank"
}

@test "an orphan of a rank cannot keep the favour on other cores" {
    serve
    start job "${ANA[@]}" pinrun -n 1 sh -c '
        echo "0 $$"; until [ -e go ]; do sleep 0.05; done
        (setsid taskset -c "$0" sleep 300 & echo "1 $!"); exec sleep 300' "$(mask_of $$)"
    running job 1
    eventually favoured "$(pids_of job)"
    touch go
    running job 2
    eventually in_cgroup "$home" "$(pids_of job | tail -n 1)"
}

@test "a user whose ranks keep leaving their cores gets no new favour, while others do" {
    serve
    start job "${ANA[@]}" pinrun -n 1 sh -c '
        while sleep 0.02; do
            if grep -q /pin- /proc/$$/cgroup; then cpus=$0; else cpus=$PIN_CPUS; fi
            taskset -pc "$cpus" $$ >/dev/null
        done' "$(mask_of $$)"
    eventually note_says 'kept leaving'
    favoured_job other 1 "${BO[@]}"
}

@test "no request gets a process favoured that is not a rank of the user's own claim" {
    serve --no-move
    favoured_job job 1 "${ANA[@]}"
    same "$(find "$cgroup" -perm /022 -o ! -user root)" ""
    start bystander "${BO[@]}" taskset -c "$(mask_of "$rank")" sleep 300
    start own "${ANA[@]}" taskset -c "$(mask_of "$rank")" sleep 300
    key=$(key_of_job)
    for name in bystander own; do
        ask "{\"version\":1,\"verb\":\"started\",\"key\":\"$key\",\"pids\":[${pid[$name]}]}" "${ANA[@]}"
        favoured_job later 1 "${BO[@]}" # so a review has passed
        in_cgroup "$home" "${pid[$name]}"
        end later
    done
    ask "{\"version\":1,\"verb\":\"join\",\"key\":\"$key\"}" "${BO[@]}" >out
    says out 'no such claim'
}

@test "another user's pinned process does not take a job's favour away" {
    serve
    start job "${ANA[@]}" taskset -c "${cores[0]}" pinrun -n 1 sh -c 'echo "0 $$"; while :; do :; done'
    running job 1
    eventually favoured "$(pids_of job)"
    start hog "${BO[@]}" taskset -c "${cores[0]}" sh -c 'while :; do :; done'
    eventually status_is '[.cores[].foreign[].pid] | index('"${pid[hog]}"') != null' true
    favoured_job later 1 "${BO[@]}"
    favoured "$(pids_of job)"
}

@test "ranks that float, or run at a lowered priority, are not favoured" {
    serve
    start floating "${ANA[@]}" pinrun -n 1 --bind-to none "${HOLD[@]}"
    as modest 1 "${BO[@]}" nice
    running floating 1
    running modest 1
    eventually note_says 'lowered priority'
    in_cgroup "$home" "$(pids_of floating)"
    in_cgroup "$home" "$(pids_of modest)"
}

@test "a nested job, each task of a sweep and a program that uses libpin are favoured" {
    serve
    favoured_job outer 1 "${ANA[@]}" pinctl run --cores 1 --
    eventually status_is '[.jobs[].favoured]' '[true,true]'
    end outer
    exits 0 "${ANA[@]}" pinrun --sweep 1..3 sh -c \
        'until grep -q /pin- /proc/$$/cgroup; do sleep 0.02; done'
    [[ -e $home/cpu.shares ]] || return 0 # on cgroup v2 it stays in its session
    install "$BUILD/tests/programs/client" "$BUILD"/lib/libpin.so.0 bin
    start holder "${ANA[@]}" env LD_LIBRARY_PATH=bin client claim=1 bind pause
    eventually status_is '[.jobs[].favoured]' '[true]'
    favoured "${pid[holder]}"
}

@test "a rank stays under a quota of cgroup v1, from the moment that it is set" {
    [[ -e $home/cpu.cfs_quota_us ]] || skip "needs cgroup v1"
    limited=$home/${WORK##*.}
    mkdir "$limited"
    serve
    favoured_job job 1 "${IN_CGROUP[@]}" "$limited" "${ANA[@]}"
    same "${cgroup%/*}" "$home"
    echo 50000 >"$limited/cpu.cfs_quota_us"
    eventually note_says "only within .*${limited##*/}, which is limited by cpu.cfs_quota_us"
    eventually favoured "$rank"
    same "$(dirname "$(cgroup_of "$rank")")" "$limited"
}

@test "status says why nothing is favoured: --no-favour, or no system daemon" {
    serve --no-favour
    status_is '.daemon | [.favour, .favour_note]' '["none","pind was started with --no-favour"]'
    PIND_DIR=$WORK/own status_is '.daemon | [.favour, (.favour_note | test("system daemon"))]' \
        '["none",true]'
    PIND_DIR=$WORK/own pinctl shutdown
}

@test "--max-user-cores counts ranks that float" {
    pretend "$TWO_BY_SIX"
    serve --max-user-cores 4
    exits '[1-9]*' "${ANA[@]}" pinrun -n 5 --bind-to none true
    says err 'needs 5 cores, and this node lets a user hold 4'
    start floating "${ANA[@]}" pinrun -n 3 --bind-to none "${HOLD[@]}"
    running floating 3
    as bound 2 "${ANA[@]}"
    eventually says bound.err 'limit of 4 cores'
    end floating
    running bound 2
    start floating "${ANA[@]}" pinrun -n 3 --bind-to none "${HOLD[@]}"
    eventually says floating.err 'limit of 4 cores'
    end bound
    running floating 3
}

@test "a cgroup that a rank has made inside its own goes with the claim" {
    serve
    favoured_job job 1
    mkdir "$cgroup/inner"
    end job
    eventually test ! -e "$cgroup"
}

@test "what a killed launcher leaves goes back to its own cgroup, and not to the top" {
    limited=$home/${WORK##*/}
    mkdir "$limited"
    serve
    start job sh -c 'echo $$ >"$0/cgroup.procs" && exec "$@"' "$limited" "${ANA[@]}" pinrun \
        sh -c 'setsid sleep 300 >/dev/null 2>&1 & echo "0 $! $PPID"; wait'
    running job 1
    read -r _ left agent <job.out
    eventually favoured "$left"
    kill -STOP "${pid[job]}" # its agent then stays a zombie
    kill -KILL "$agent"
    has_gone_home() {
        same "$(cgroup_of "$left")" "$limited"
    }
    eventually has_gone_home
}
