#!/usr/bin/env bats
# pinrun inside a job of the pretend PBS in ./pbs, on n2 and n3. The users have no ssh keys.
# shellcheck disable=SC2016,SC2030,SC2031,SC2154 # jobs expand their own variables; a test is a subshell

load helpers
load batch
load start

PBS=$ROOT/tests/cluster/pbs

# site: with a system daemon on each host, and without hooks unless PBS_HOOKS is exported.
site() {
    batch_site n2 n3
    write_program
    export PRETEND_PBS=$WORK/pbs
    "$PBS" install
    start mom "$PBS" serve
}

# qsub JOB USER SCRIPT HOST:SLOTS...: the site's profile would put Pin on PATH.
qsub() {
    start "$1" "$PBS" run "$1" "$2" \
        "PATH=$PREFIX/libexec/pin/compat:$PREFIX/bin:\$PATH; cd \$PBS_O_WORKDIR; $3" "${@:4}"
}

# open_ports HOST: those of pinrun, on any address but loopback.
open_ports() {
    host run "$1" ss -Hltnp | awk '/"pinrun"/ && sub(/^0.0.0.0:/, "", $4) { print $4 }'
}

awaits_agents() {
    [[ $(open_ports n2) ]] && compgen -G "$PRETEND_PBS/tasks/*.env" >/dev/null &&
        grep -q INVITATION "$PRETEND_PBS"/tasks/*.env
}

@test "Torque: jobs that only say mpirun share hosts and no core, and status names them" {
    export PBS_HOOKS=$HOOKS/torque
    site
    qsub 1.n1 ana 'mpirun ./program' n2:8 n3:8
    running 1.n1 16
    qsub 2.n1 bo 'mpirun ./program' n2:4
    qsub 3.n1 bo 'mpirun ./program' n3:4
    running 2.n1 4
    running 3.n1 4
    distinct 12 "$(cpus_on n2 {1,2,3}.n1.out)"
    distinct 12 "$(cpus_on n3 {1,2,3}.n1.out)"
    reserved_on n2 '1.n1 ana 8,2.n1 bo 4'
    reserved_on n3 '1.n1 ana 8,3.n1 bo 4'
    same "$(expand "$(cpus_on n3 1.n1.out)")" "$(expand "$(cpus_reserved n3 1.n1)")"
    touch stop
    for job in {1,2,3}.n1; do
        finishes 0 "$job"
        empty "$job.err"
    done
    nothing_left
}

@test "Torque: two launches divide a job's cores, and deleting it leaves nothing on either host" {
    export PBS_HOOKS=$HOOKS/torque
    site
    qsub 1.n1 ana 'for half in 1 2; do mpirun -ppn 2 -n 4 ./program & done; wait' n2:4 n3:4
    running 1.n1 8
    for name in n2 n3; do
        same "$(expand "$(cpus_on $name 1.n1.out)")" "$(expand "$(cpus_reserved $name 1.n1)")"
    done
    "$PBS" delete 1.n1
    finishes '*' 1.n1
    nothing_left
}

@test "OpenPBS: an MPI program runs, and ranks on the second host hear of the job's deletion" {
    export PBS_FLAVOUR=openpbs
    site
    cp "$BUILD/tests/mpi/openmpi4/probe" .
    qsub 1.n1 ana 'pinrun ./probe' n2:1 n3:1
    finishes 0 1.n1
    same "$(sort 1.n1.out)" $'rank 0 of 2\nrank 1 of 2'
    qsub 2.n1 ana 'trap "" TERM; env --default-signal pinrun ./program' n2:1 n3:1
    running 2.n1 2
    "$PBS" delete 2.n1
    finishes 143 2.n1
    says 2.n1.out 'TERM on n3'
    nothing_left
}

@test "a stranger at the agents' port gets nothing and delays nobody, and no key shows" {
    site
    touch pbs/slow/n3
    qsub 1.n1 ana 'pinrun sh -c "env >env.\$PIN_RANK; exec ./program"' n2:1 n3:1
    eventually awaits_agents
    port=$(open_ports n2)
    IFS=, read -rd '' _ _ _ agent_key head_key < <(cat pbs/tasks/*.env)
    same "${#agent_key} ${#head_key}" '32 32'

    # More callers than it keeps: silent ones, ones that stall, and ones with a wrong key.
    for _ in {1..100}; do
        exec {silent}<>"/dev/tcp/n2/$port" {stalled}<>"/dev/tcp/n2/$port"
        printf 0123 >&"$stalled"
    done
    for key in "$head_key" "${agent_key%?}x" ''; do
        exec {wrong}<>"/dev/tcp/n2/$port"
        printf '%s\0001%050d' "$key" 0 >&"$wrong"
        same "$(cat <&"$wrong" 2>/dev/null | wc -c)" 0
    done
    rm pbs/slow/n3
    running 1.n1 2
    same "$(open_ports n2)" ""
    same "$(cat <&"$stalled" 2>/dev/null | wc -c)" 0
    echo >&"$silent"
    same "$(cat <&"$silent" 2>/dev/null | wc -c)" 0

    printf '%s\n' "$agent_key" "$head_key" >keys
    same "$(grep -lsFf keys env.? /proc/[0-9]*/{cmdline,environ})" ""
    touch stop
    finishes 0 1.n1
    empty 1.n1.err
}

@test "agents that PBS started outlive a SIGSTOP of the head, but not the loss of its host" {
    site
    qsub 1.n1 ana 'PIN_LINK_TIMEOUT=1.5 pinrun -hosts n3 sh -c "echo ready; exec sleep 300"' n2:1 n3:1
    running 1.n1 1
    kill -STOP "$(pgrep --ns "$(<"$RIG/n2/pid")" --nslist pid --exact pinrun)"
    sleep 2.5 # longer than the link may be silent
    count_is 1 --full --exact 'sleep 300'
    host unplug n2
    eventually count_is 0 --full --exact 'sleep 300'
}

@test "an agent obeys no head that lacks its key" {
    site
    touch pbs/slow/n3
    qsub 1.n1 ana 'PIN_CONNECT_TIMEOUT=3 pinrun ./program' n2:1 n3:1
    eventually awaits_agents
    sed -zi '/INVITATION/s/.$/x/' pbs/tasks/*.env
    rm pbs/slow/n3
    finishes 125 1.n1
    says 1.n1.err "n3: cannot connect back .*not this job's pinrun"
    empty 1.n1.out
    nothing_left
}

@test "a host where PBS starts no agent is named, with the cure" {
    site
    touch pbs/refusing/n3
    qsub 1.n1 ana 'pinrun ./program' n2:1 n3:1
    finishes 125 1.n1
    one_message 1.n1.err 'n3: PBS would not start.*17000.*pbs_mom'
    rm pbs/refusing/n3
    host hide n3 "$PREFIX/bin"
    qsub 2.n1 ana 'PIN_CONNECT_TIMEOUT=1 pinrun ./program' n2:1 n3:1
    finishes 125 2.n1
    one_message 2.n1.err "n3: no agent .* within 1 s; check that pinrun is at $PREFIX/bin/pinrun"
}

@test "under PBS, ssh starts the agents if it is asked for or the TM interface cannot" {
    site
    how='sh -c '\''echo $PIN_RANK $(hostname) ${SSH_CONNECTION:+ssh}'\'
    qsub 1.n1 root "
        pinrun -hosts n3.cluster.test,n4 $how >typed
        PIN_RSH=ssh pinrun -hosts n3 $how >asked
        tac \$PBS_NODEFILE >list; PBS_NODEFILE=list pinrun -n 1 $how >listed
        PBS_VERSION= pinrun -hosts n3 $how >no-library
        PBS_VERSION= pinrun -hosts nowhere true" n2:1 n3:1
    finishes 125 1.n1
    same "$(sort typed | xargs)" '0 n3 1 n4 ssh'
    same "$(cat asked listed no-library | xargs)" '0 n3 ssh 0 n3 ssh 0 n3 ssh'
    one_message 1.n1.err 'nowhere: .*PBS was not used, because libpbs.so.0 cannot be loaded'
}

@test "agents that PBS starts form a tree, also past a host that it refuses or leaves to ssh" {
    site
    batch_site n4
    qsub 1.n1 ana 'PIN_FANOUT=1 pinrun ./program' n2:1 n3:1 n4:1
    running 1.n1 3
    same "$(peers_of_pinrun n2) / $(peers_of_pinrun n4)" '10.77.0.3 / 10.77.0.3'
    "$PBS" delete 1.n1
    finishes '*' 1.n1
    nothing_left

    qsub 2.n1 root 'PIN_FANOUT=1 pinrun -hosts n3,n1,n4 sh -c '\''echo $(hostname) ${SSH_CONNECTION%% *}'\' \
        n2:1 n3:1 n4:1
    finishes 0 2.n1
    same "$(sort 2.n1.out | xargs)" 'n1 10.77.0.3 n3 n4'

    touch pbs/refusing/n4
    qsub 3.n1 ana 'PIN_FANOUT=1 pinrun ./program' n2:1 n3:1 n4:1
    finishes 125 3.n1
    one_message 3.n1.err 'n4: PBS would not start'
}
