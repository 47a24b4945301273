#!/usr/bin/env bats
# Reservations, and the job hooks as Torque, OpenPBS and Slurm call them on the host n2.
# shellcheck disable=SC2016,SC2154 # jobs expand their own variables; helpers.bash sets the rest
# shellcheck disable=SC2030,SC2031 # a test changes a variable for itself

load helpers

TORQUE=$BUILD/hooks/torque

# "${ON_N2[@]}" [VARIABLE=VALUE]... COMMAND... has a hook's bare environment. The folders dev and
# cgroup stand for the machine's, so that it sees neither the real syslog nor real cpusets.
ON_N2=(unshare --mount --uts sh -c 'hostname n2 && mount --bind /dev/null dev/null &&
    mount --rbind dev /dev && mount --bind cgroup /sys/fs/cgroup &&
    exec env -i PATH="$PWD/bin:/bin:/usr/bin" PIND_DIR="$PIND_DIR" PBS_HOME="$PWD" \
        ASAN_OPTIONS="$ASAN_OPTIONS" UBSAN_OPTIONS="$UBSAN_OPTIONS" "$@"' sh)

setup() {
    pin_setup
    needs_root
    unshare --mount --uts true || skip "cannot make namespaces"
    mkdir -p aux bin cgroup dev mom_priv/jobs
    touch dev/null
    # So that a batch system on this machine is never asked.
    tool qstat 'exit 1'
    tool scontrol 'exit 1'
    tool squeue 'exit 1'
}

# Where a system daemon has just been, a client waits for the next.
teardown() {
    pinctl shutdown || true
    rm -rf "$WORK/pind"
    pin_teardown
}

system_daemon() {
    start pind pind --system
    eventually test -S "$PIND_DIR/socket"
}

# tool NAME SCRIPT
tool() {
    printf '#!/bin/sh\n%s\n' "$2" | install /dev/stdin "bin/$1"
}

# reserved EXPECTED: "JOB=NUMBER_OF_CORES" for each reservation, sorted.
reserved() {
    status_is '. as $node | [.jobs[] | select(.reservation) | .job as $job |
        "\($job)=\([$node.cores[] | select(.jobs | index($job))] | length)"] | sort | join(" ")' "$1"
}

cpus_reserved() {
    status_of ".jobs[] | select(.job == \"$1\").cpus"
}

# Becomes a process that runs the command as its child, prints its own mask, and exits likewise.
PARENT=(setsid --wait sh -c '"$@"; status=$?; grep Cpus_allowed_list /proc/$$/status | cut -f2
    exit $status' sh)

# record JOB: what pbs_mom keeps while it has the job.
record() {
    touch "mom_priv/jobs/$1.JB"
}

# prologue JOB HOST...: with these lines in the node file. The job's record comes only afterwards.
prologue() {
    local file=${1//[/-}
    printf '%s\n' "${@:2}" >"aux/$1"
    exits 0 "${ON_N2[@]}" PBS_NODENUM=0 PBS_NUM_PPN=1 "${PARENT[@]}" "$TORQUE/prologue" \
        "$1" root root --name nodes=1 batch '' "$TORQUE/prologue"
    record "${file//]/}"
}

# sister JOB EXEC_HOST [HOOK]
sister() {
    tool qstat "[ \"\$*\" = '-f -1 $1' ] && printf '%s\n' 'Job Id: $1' \
        '    Job_Name = exec_host = n2/0-11' '    exec_host = $2' '    exec_port = 15003'"
    exits 0 "${ON_N2[@]}" PBS_NODENUM=1 PBS_NUM_PPN=1 "${PARENT[@]}" \
        "$TORQUE/${3:-prologue.parallel}" "$1" root root name nodes=2 batch ''
    record "$1"
}

# epilogue JOB [HOOK]
epilogue() {
    exits 0 "${ON_N2[@]}" "$TORQUE/${2:-epilogue}" "$1" root root name 99 nodes=1 cput=0 batch '' 0
    rm -f "mom_priv/jobs/$1.JB"
}

# openpbs EVENT JOB EXEC_VNODE [VARIABLE=VALUE]...
openpbs() {
    exits 0 "${ON_N2[@]}" PBS_HOME= PYTHONPATH="$ROOT/tests/programs/openpbs" HOOK_HOME="$WORK" \
        HOOK_EVENT="$1" HOOK_JOB="$2" HOOK_VNODES="$3" "${@:4}" "${PARENT[@]}" \
        python3 -B "$BUILD/hooks/openpbs/pin.py"
    [[ $1 != begin ]] || record "$2"
}

# prolog JOB NODE NODELIST CPUS_PER_NODE
prolog() {
    exits 0 "${ON_N2[@]}" SLURM_JOB_ID="$1" SLURM_JOB_USER=root SLURMD_NODENAME="$2" \
        SLURM_NODELIST="$3" SLURM_JOB_CPUS_PER_NODE="$4" "$BUILD/hooks/slurm/Prolog"
}

@test "reserve prints disjoint cores and can be repeated; release frees them, or nothing" {
    system_daemon
    first=$(pinctl reserve 1.n1 --user root --cores 4)
    second=$(pinctl reserve 2.n1 --user 54321 --cpus 10-11)
    distinct 6 "$first" "$second"
    same "$(pinctl reserve 1.n1 --user=root --cores=4)" "$first"
    quietly pinctl status
    says out '6 reserved' '^A +1.n1 +root +- .*batch job' '^B +2.n1 +54321 '
    quietly pinctl release 1.n1
    quietly pinctl release 1.n1
    reserved 2.n1=2
}

# bats test_tags=alone
@test "enter binds a process or a command, and runs nothing for an unknown job" {
    unset PIND_TOPOLOGY
    system_daemon
    real_machine 2
    quietly pinctl reserve 1 --user root --cpus "${cores[1]}"
    start idler sleep 300
    quietly pinctl enter 1 --pid "${pid[idler]}"
    same "$(mask_of "${pid[idler]}")" "${cores[1]}"
    exits 3 pinctl enter 1 -- sh -c 'grep Cpus_allowed_list /proc/self/status | cut -f2; exit 3'
    same "$(<out)" "${cores[1]}"
    exits 1 pinctl enter 2 -- touch ran
    [[ ! -e ran ]]
    exits 1 pinctl enter 1 -- ./absent
    says err 'cannot run ./absent'
}

@test "reserve, release and enter refuse wrong arguments with the cause, and start no daemon" {
    while IFS='|' read -r status cause words; do
        # shellcheck disable=SC2086 # a list of words
        exits "$status" "${ON_N2[@]}" "$BUILD/bin/pinctl" $words
        says err "$cause"
    done <<'END'
2|job's id|reserve --user root --cores 1
2|--user|reserve 1 --cores 1
2|either|reserve 1 --user root --cores 1 --cpus 0
2|not '0'|reserve 1 --user root --cores 0
2|not '99999999999999999999'|reserve 1 --user root --cores 99999999999999999999
2|not '3-'|reserve 1 --user root --cpus 3-
1|no user 'no-such'|reserve 1 --user no-such --cores 1
1|pind --system|reserve 1 --user root --cores 1
2|either|enter 1
2|either|enter 1 --pid 1 -- true
2|not '-1'|enter 1 --pid -1
2|unexpected|release 1 2
0|torque, openpbs or slurm|hook lsf begin 1 root
0|job's user|hook torque begin 1
0|needs --pid|hook slurm enter 1
END
    no_daemon
}

@test "Torque: the first host counts its own lines of the node file" {
    system_daemon
    prologue 1.n1 n2 n2 n3 n3 n3 n20 n2
    empty err
    prologue 2.n1 n2-ib.example.org n3 n2-ib.example.org
    prologue 3.n1 10.0.0.2 10.0.0.3
    reserved '1.n1=3 2.n1=2 3.n1=1'
    epilogue 1.n1
    empty err
    reserved '2.n1=2 3.n1=1'
}

@test "Torque: a host other than the first adds up its slots in exec_host" {
    system_daemon
    while read -r slots exec_host; do
        sister 1.n1 "$exec_host"
        empty err
        reserved "1.n1=$slots"
        epilogue 1.n1 epilogue.parallel
        reserved ''
    done <<'END'
3 n1/0-1+n2/0-2
2 n1/0+n2/1+n2/0+n20/0
5 n1/0+n2/0-1,4+n3/0-7+n2/6-7
1 n1.example.org/0-3+N2.example.org/11
4 n1-ib/0+n1-ib/1+n2-ib/0-3+n3-ib/0
END
}

# bats test_tags=alone
@test "Torque: the prologue binds its parent on the first host only, and the starter every task" {
    unset PIND_TOPOLOGY
    system_daemon
    real_machine 2
    prologue 1.n1 n2
    same "$(<out)" "$(cpus_reserved 1.n1)"
    epilogue 1.n1
    for hook in prologue.parallel prologue; do # a site may link one to the other
        sister 2.n1 n1/0+n2/0 $hook
        same "$(<out)" "$(mask_of $$)"
    done
    quietly "${ON_N2[@]}" PBS_JOBID=2.n1 PBS_TASKNUM=2 "$TORQUE/job_starter" \
        grep Cpus_allowed_list /proc/self/status
    same "$(cut -f2 out)" "$(cpus_reserved 2.n1)"
}

@test "Torque: the starter leaves the login shell, its input, variables and status as they were" {
    echo 'greeting=hello' >.bash_profile
    echo 'echo BASH_ENV was read' >startup
    exits 3 "${ON_N2[@]}" PBS_JOBID=1.n1 PBS_TASKNUM=1 HOME="$WORK" "$TORQUE/job_starter" /bin/bash \
        <<<'echo "$0 $greeting"; exit 3'
    same "$(tail -n 1 out)" '-bash hello'
    empty err
    quietly "${ON_N2[@]}" PBS_JOBID=1.n1 PBS_TASKNUM=2 BASH_ENV=./startup 'BASH_FUNC_f%%=() { :; }' \
        "$TORQUE/job_starter" printenv 'BASH_FUNC_f%%' BASH_ENV
    same "$(<out)" $'() { :; }\n./startup'
}

@test "Torque: a prologue drops the jobs whose epilogue was lost, and no others" {
    system_daemon
    for job in 1.n1 2.n1 '3[7].n1' 4.elsewhere 5.n1 6.n1 8.n1; do
        prologue "$job" n2
    done
    rm mom_priv/jobs/1.n1.JB
    mv mom_priv/jobs/5.n1.{JB,BK}     # being rewritten
    mv mom_priv/jobs/6.n1{,15003}.JB  # one of several moms
    mv mom_priv/jobs/8.n1.{JB,SC}     # still starting
    sister 7.n1 n1/0+n2/0
    reserved '2.n1=1 3[7].n1=1 4.elsewhere=1 5.n1=1 6.n1=1 7.n1=1 8.n1=1'
    rm mom_priv/jobs/*
    prologue 2.n1 n2 n2 # the id recurs
    reserved 2.n1=2
}

@test "Torque: where the jobs cannot be listed, all reservations stay" {
    system_daemon
    prologue 1.n1 n2
    rm mom_priv/jobs/*
    exits 0 "${ON_N2[@]}" PBS_NODEFILE=aux/1.n1 "$BUILD/bin/pinctl" hook torque begin 2.n1 root
    says err 'set PBS_HOME.*aux/2.n1'
    rmdir mom_priv/jobs
    echo n2 >aux/3.n1
    exits 0 "${ON_N2[@]}" "$BUILD/bin/pinctl" hook torque begin 3.n1 root
    says err 'set PBS_HOME.*mom_priv/jobs'
    reserved '1.n1=1 2.n1=1 3.n1=1'
}

@test "a cpuset that Torque or OpenPBS made for the job is adopted" {
    system_daemon
    mkdir -p dev/cpuset/torque/1.n1 cgroup/cpuset/{torque/2.n1,pbs_jobs.service/jobid/3.n1}
    echo 4,9 >dev/cpuset/torque/1.n1/cpus
    echo 10-11 >cgroup/cpuset/torque/2.n1/cpuset.cpus
    echo 7 >cgroup/cpuset/pbs_jobs.service/jobid/3.n1/cpuset.cpus
    prologue 1.n1 n2 n2
    sister 2.n1 n1/0+n2/0-1
    openpbs begin 3.n1 '(n2:ncpus=1)'
    status_is '[.jobs[] | .cpus, .enforcement] | join(" ")' '4,9 batch 10-11 batch 7 batch'
}

@test "a cpuset that PBS Pro 18 or 19 made for the job is adopted, also for an array's member" {
    system_daemon
    cpu=5
    for folder in pbspro/1.n1 pbspro.slice/pbspro-{2.n1,'3\x5b7\x5d.head\x2d1'}.slice \
        pbspro.service/jobid/4.n1; do
        install -D /dev/stdin "cgroup/cpuset/$folder/cpuset.cpus" <<<"$cpu"
        cpu=$((cpu + 2))
    done
    for job in 1.n1 2.n1 '3[7].head-1' 4.n1; do
        openpbs begin "$job" '(n2:ncpus=1)'
    done
    status_is '[.jobs[] | .cpus, .enforcement] | join(" ")' '5 batch 7 batch 9 batch 11 batch'
}

@test "a job that finds outside work on its cores is told whose it is" {
    system_daemon
    hold outside 12
    prologue 1.n1 n2 n2
    says err "job 1.n1 shares cores: .*$(status_of '.jobs[] | select(.reservation | not).job')"
    quietly "${ON_N2[@]}" SLURM_JOB_ID=1.n1 SLURM_TASK_PID="${pid[outside]}" \
        "$BUILD/hooks/slurm/TaskProlog"
    says out '^print .*shares cores'
}

@test "OpenPBS: begin adds up this host's chunks, and end or abort gives them back" {
    system_daemon
    openpbs begin 1.n1 '(n1:ncpus=8)+(n2:ncpus=2:mem=1gb)+(n20:ncpus=4)+(n2:ncpus=1)'
    empty err
    openpbs begin '2[1].n1' '(n2[0]:ncpus=2+n2[1]:ncpus=2+n2:mem=1gb)'
    openpbs begin 3.n1 '(n1:ncpus=1)+(n2:mem=1gb)'
    says err '^warning .*no ncpus'
    reserved '1.n1=3 2[1].n1=4'
    rm mom_priv/jobs/1.n1.JB # its end is lost
    openpbs begin 4.n1 '(n2:ncpus=1)'
    reserved '2[1].n1=4 4.n1=1'
    openpbs end '2[1].n1' '(n2:ncpus=4)'
    openpbs abort 4.n1 '(n2:ncpus=1)'
    reserved ''
}

# bats test_tags=alone
@test "OpenPBS: launch binds its parent and attach its process, but begin never binds pbs_mom" {
    unset PIND_TOPOLOGY
    system_daemon
    real_machine 2
    openpbs begin 1.n1 '(n2:ncpus=1)'
    same "$(<out)" "$(mask_of $$)"
    pinctl release 1.n1 # launch mends that
    openpbs launch 1.n1 '(n2:ncpus=1)'
    same "$(<out)" "$(cpus_reserved 1.n1)"
    start idler sleep 300
    openpbs attach 1.n1 '(n2:ncpus=1)' HOOK_PID="${pid[idler]}"
    same "$(<out)" "$(mask_of $$)"
    same "$(mask_of "${pid[idler]}")" "$(cpus_reserved 1.n1)"
}

# bats test_tags=alone
@test "OpenPBS: a user who attaches another's process does not have root move it" {
    unset PIND_TOPOLOGY
    system_daemon
    real_machine 2
    start victim sleep 300
    exits 0 "${ON_N2[@]}" "$BUILD/bin/pinctl" hook openpbs begin --slots 1 --pid "${pid[victim]}" \
        --attached -- 1.n1 54321
    says err 'not yours'
    same "$(mask_of "${pid[victim]}")" "$(mask_of $$)"
}

@test "Torque: an exclusive job gets the whole node, on any of its hosts" {
    system_daemon
    for attribute in 'node_exclusive = True' 'Resource_List.naccesspolicy = singlejob' \
        'x = NACCESSPOLICY:SINGLEJOB'; do
        tool qstat "printf '    %s\n' 'exec_host = n1/0+n2/0' '$attribute'"
        prologue 1.n1 n2
        empty err
        reserved 1.n1=12
        epilogue 1.n1
    done
    pinctl drain 11
    quietly "${ON_N2[@]}" PBS_NODENUM=1 "$TORQUE/prologue.parallel" 2.n1 root
    reserved 2.n1=11
    echo localhost >nodes
    PBS_JOBID=2.n1 PBS_NODEFILE=nodes quietly "$BUILD/compat/mpirun" -np 11 printenv PIN_CPUS
    distinct 11 "$(<out)"
}

@test "Torque: a job that calls itself exclusive takes no cores from one that runs" {
    system_daemon
    tool qstat 'echo "    node_exclusive = False"'
    prologue 1.n1 n2 n2
    tool qstat 'echo "    node_exclusive = True"'
    prologue 2.n1 n2
    empty err
    reserved '1.n1=2 2.n1=10'
}

@test "OpenPBS: an exclusive job gets its host or its vnodes, by its request and their sharing" {
    system_daemon
    while read -r slots vnode place sharing; do
        tool pbsnodes "echo '{\"nodes\": {\"$vnode\": {\"sharing\": \"$sharing\",
            \"resources_available\": {\"ncpus\": 6}}}}'"
        for event in begin launch; do
            openpbs $event 1.n1 "($vnode:ncpus=1)" HOOK_PLACE="$place"
            empty err
            reserved "1.n1=$slots"
        done
        pinctl release 1.n1
    done <<'END'
12 n2 scatter:excl default_shared
12 n2[0] exclhost default_shared
6 n2[0] excl default_shared
12 n2 free default_excl
1 n2 pack:shared default_excl
12 n2[1] shared force_exclhost
1 n2 excl ignore_excl
1 n2 group=excl default_shared
END
    tool pbsnodes 'exit 1'
    openpbs begin 1.n1 '(n2:ncpus=1)' HOOK_PLACE=excl
    reserved 1.n1=12
}

# bats test_tags=alone
@test "a job gets its whole reservation, whatever narrow mask its batch daemon hands down" {
    unset PIND_TOPOLOGY
    system_daemon
    real_machine 2
    ON_N2=(taskset -c "${cores[0]}" "${ON_N2[@]}")
    mask=(awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status)
    all=$(status_of '.cores | length')
    openpbs launch 1.n1 "(n2:ncpus=$all)"
    whole=$(cpus_reserved 1.n1)
    same "$(<out)" "$whole"
    quietly "${ON_N2[@]}" PBS_JOBID=1.n1 PBS_TASKNUM=2 "$TORQUE/job_starter" "${mask[@]}"
    same "$(<out)" "$whole"
    quietly "${ON_N2[@]}" SLURM_JOB_ID=1.n1 sh -c 'SLURM_TASK_PID=$$ "$0" && exec "$@"' \
        "$BUILD/hooks/slurm/TaskProlog" "${mask[@]}"
    same "$(<out)" "$whole"
    # A binding that the job chose stays.
    quietly pinctl enter 1.n1 -- taskset -c "${cores[0]}" pinctl enter 1.n1 -- "${mask[@]}"
    same "$(<out)" "${cores[0]}"
    start rank taskset -c "${cores[0]}" "${HOLD[@]}"
    running rank 1
    openpbs attach 1.n1 "(n2:ncpus=$all)" HOOK_PID="${pid[rank]}"
    same "$(mask_of "${pid[rank]}")" "${cores[0]}"

    mkdir -p cgroup/torque/2.n1
    echo "$whole" >cgroup/torque/2.n1/cpuset.cpus
    prologue 2.n1 n2
    same "$(<out)" "$whole"
}

@test "Slurm: with no answer from slurmctld, or a forged one, nothing is reserved" {
    system_daemon
    prolog 1 n2 n2 1
    says err 'without cores of its own'
    tool scontrol 'printf "%s\n" "TaskPlugin = task/affinity" "   JOB_GRES=" \
        "     Nodes=n2 CPU_IDs=0-11 Mem=0"'
    prolog 1 n2 n2 1
    says err 'more cores'
    reserved ''
}

@test "Slurm: the Prolog finds this host's count in any list of hosts" {
    system_daemon
    tool scontrol 'echo TaskPlugin = task/none'
    tool squeue 'echo 1'
    while read -r slots node nodes counts; do
        prolog 1 "$node" "$nodes" "$counts"
        empty err
        reserved "1=$slots"
    done <<'END'
4 n2 n2 4
3 n3 n[1-3] 8(x2),3
8 n2 n[1-3] 8(x2),3
5 n010 gpu,n[008-010,012],z 1,2(x2),5,6(x2)
2 n10 n[1,9-11] 1(x2),2,3
7 r1n2 r1n[1-2],r2n[1-2] 1,7,3(x2)
6 n2-ib n[1-2],n[1-2]-ib 1(x3),6
9 n n[1-2],nn,n 1(x3),9
END
    prolog 2 n4 'n[1-3]' '8(x2),3'
    says err "no count for host 'n4'"
    reserved 1=9
}

@test "Slurm: where it binds tasks itself, its numbers are turned into CPUs and adopted" {
    pretend 'package:1 core:4 pu:2(indexes=0,4,1,5,2,6,3,7)'
    system_daemon
    tool squeue 'echo 1'
    printf '%s\n' 'JobId=2 ArrayJobId=1 ArrayTaskId=0' '   JOB_GRES=(null)' \
        '     Nodes=n2 CPU_IDs=0-1 Mem=0 GRES=' '' \
        'JobId=1 ArrayJobId=1 ArrayTaskId=1' '   JOB_GRES=(null)' \
        '     Nodes=n1 CPU_IDs=0-1 Mem=0 GRES=' \
        '     Nodes=n[2-3] CPU_IDs=2-3,6-7 Mem=0 GRES=' >details
    for case in 'affinity no 1,3,5,7 batch' 'cgroup no 0-7 none' 'cgroup yes 1,3,5,7 batch'; do
        read -r plugin constrain cpus enforcement <<<"$case"
        printf '%s\n' 'TaskPluginParam = none' "TaskPlugin    = task/$plugin" \
            "ConstrainCores = $constrain" >config
        tool scontrol 'if [ "$2" = config ]; then cat config; else cat details; fi'
        prolog 1 n2 'n[1-3]' '2,4(x2)'
        same "$(expand "$(cpus_reserved 1)")" "$(expand "$cpus")"
        status_is '.jobs[0].enforcement' "$enforcement"
    done
}

# Starts every kind of hook at once, and expects success from each.
all_hooks_succeed() {
    local name
    echo n2 >aux/1.n1
    record 1.n1
    for name in prologue epilogue; do
        start $name "${ON_N2[@]}" PBS_NODENUM=0 "${PARENT[@]}" "$TORQUE/$name" 1.n1 root
        start $name.parallel "${ON_N2[@]}" PBS_NODENUM=1 "$TORQUE/$name.parallel" 1.n1 root
    done
    start starter "${ON_N2[@]}" PBS_JOBID=1.n1 "$TORQUE/job_starter" echo ran
    for name in begin launch end; do
        start $name "${ON_N2[@]}" PYTHONPATH="$ROOT/tests/programs/openpbs" HOOK_HOME="$WORK" \
            HOOK_EVENT=$name HOOK_JOB=1.n1 HOOK_VNODES=n2:ncpus=1 "${PARENT[@]}" \
            python3 -B "$BUILD/hooks/openpbs/pin.py"
    done
    for name in {prologue,epilogue}{,.parallel} begin launch end; do
        finishes 0 "$name"
        says "$name.err" .
    done
    finishes 0 starter
    same "$(<starter.out)" ran
}

@test "with pind absent, stopped or hung, every hook succeeds and says what is wrong" {
    tool qstat 'echo exec_host = n1/0+n2/0'
    all_hooks_succeed
    says prologue.err 'job 1.n1 runs without cores of its own: .*pind'
    empty starter.err
    no_daemon
    system_daemon
    pinctl shutdown
    all_hooks_succeed
    no_daemon
    system_daemon
    kill -STOP "${pid[pind]}"
    all_hooks_succeed
    says prologue.parallel.err 'did not answer'
    kill -CONT "${pid[pind]}"
}

@test "with pinctl gone, every hook still succeeds" {
    ON_N2=(unshare --mount sh -c 'mount -t tmpfs none "$0" && exec "$@"' "$BUILD/bin" "${ON_N2[@]}")
    all_hooks_succeed
}

@test "a command of the batch system, or a file, that hangs holds up no hook, and is logged" {
    system_daemon
    start syslog python3 -uc 'import socket
log = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
log.bind("dev/log")
while True: print(log.recv(4096).decode())'
    eventually test -S dev/log
    pinctl reserve 1 --user root --cores 1
    tool qstat 'exec sleep 300'
    tool scontrol 'echo TaskPlugin = task/none'
    tool squeue 'exec sleep 300'
    mkfifo aux/4.n1
    start sister "${ON_N2[@]}" PBS_NODENUM=1 "$TORQUE/prologue.parallel" 3.n1 root
    start first "${ON_N2[@]}" PBS_NODENUM=0 "${PARENT[@]}" "$TORQUE/prologue" 4.n1 root
    prolog 2 n2 n2 3
    finishes 0 sister
    finishes 0 first
    reserved '1=1 2=3'
    eventually says syslog.out 'job 2 .*no answer from squeue' 'job 3.n1 .*no answer from qstat' \
        'job 4.n1 .*out of time'
}

@test "installed hooks and units name the installed programs, and hooks have a mode that PBS takes" {
    without_sanitizers
    umask 000
    quietly env -u MAKEFLAGS -u MAKELEVEL make -s -C "$ROOT" BUILD="$BUILD" install \
        DESTDIR="$WORK" PREFIX=/opt/pin
    same "$(grep -rL '"/opt/pin["/]' opt/pin/libexec/pin/hooks)" ""
    same "$(stat -c %a opt/pin/libexec/pin/hooks/torque/* | xargs)" "755 755 755 755 755"
    says opt/pin/lib/systemd/system/pind.service '^ExecStart="/opt/pin/bin/pind" --system'
}
