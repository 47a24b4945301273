#!/usr/bin/env bats
# Spawned ranks, names, connections and Sessions.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

# Worlds talk over TCP, which is to stay on the loopback interface.
RUN=(pinrun --fabric shm:tcp -iface lo)

setup() {
    pin_setup
    export UCX_MEM_EVENTS=no
    dynamic=$BUILD/tests/mpi/openmpi4/dynamic
}

# library NAME: sets `dynamic`.
library() {
    [[ $1 == *4 || ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the libraries"
    dynamic=$BUILD/tests/mpi/$1/dynamic
}

# cpus_in FILE...
cpus_in() {
    sed -n 's/.* cpus=\([^ ]*\).*/\1/p' "$@"
}

# has_no_caller PORT: none waits to be accepted there.
has_no_caller() {
    says /proc/net/tcp "$(printf '0100007F:%04X 0+:0+ 0A 0+:0+ ' "$1")"
}

# behaves CELL RANKS MODE [ARGUMENT]: as a cell of the manual's table says.
behaves() {
    local command=("${RUN[@]}" -n "$2" "$dynamic" "${@:3}")
    echo "$1: ${command[*]}"
    case $1 in
    yes) exits 0 "${command[@]}" && lacks err '^pinrun' && says out "^$3 works" ;;
    tcp) exits 0 pinrun -iface lo -genv UCX_TLS tcp "${command[@]:${#RUN[@]}}" && says out "^$3 works" ;;
    no) exits '!(0|137)' "${command[@]}" && one_message err && lacks out works ;;
    *) fail "no such cell" ;;
    esac
}

# between_jobs CELL: where no port can be opened, the server fails; else the caller does.
between_jobs() {
    local options=("${RUN[@]:1}")
    [[ $1 != tcp ]] || options=(-iface lo -genv UCX_TLS tcp)
    start server pinrun "${options[@]}" "$dynamic" serve
    eventually grep -Eq '^(tag#|[0-9.]+:|pinrun: )' server.out server.err
    if [[ $1 == no && ! -s server.out ]]; then
        finishes '!(0|137)' server
        return
    fi
    behaves "$1" 1 call "$(head -n 1 server.out)"
    if [[ $1 == no ]]; then
        says err 'MPI_Comm_connect to a port of another job'
        end server
    else
        finishes 0 server
    fi
}

# as_in_the_manual NAME ROW
as_in_the_manual() {
    local spawn names connect other_job sessions subsets
    library "$1"
    read -r spawn names connect other_job sessions subsets < \
        <(sed -n "s/^\.It $2 Ta //; T; s/ Ta / /gp" "$ROOT/man/pin-dynamic.7")
    behaves "$spawn" 2 spawn-multiple
    if [[ $spawn == yes ]]; then
        says out '^one rank=0 size=3 appnum=0 universe=12 ' '^two words=2 rank='{1,2}' size=3 appnum=1 '
        distinct 3 "$(cpus_in out)"
    fi
    behaves "$names" 2 names
    behaves "$connect" 2 connect
    between_jobs "$other_job"
    # Each run would only repeat a part of the other.
    [[ $sessions$subsets == yesyes ]] || behaves "$sessions" 2 sessions all
    [[ $sessions$subsets == nono ]] || behaves "$subsets" 4 sessions
    all_clear
}

@test "Open MPI 4 spawns, connects and has Sessions as the manual's table says" {
    as_in_the_manual openmpi4 'Open MPI 4'
}

@test "Open MPI 5 spawns, connects and has Sessions as the manual's table says" {
    as_in_the_manual openmpi5 'Open MPI 5'
}

@test "MPICH 4 spawns, connects and has Sessions as the manual's table says" {
    as_in_the_manual mpich4 'MPICH 4'
}

@test "MPICH 5 spawns, connects and has Sessions as the manual's table says" {
    as_in_the_manual mpich5 'MPICH 5'
}

@test "MVAPICH spawns, connects and has Sessions as the manual's table says" {
    as_in_the_manual mvapich MVAPICH
}

@test "Intel MPI spawns, connects and has Sessions as the manual's table says" {
    as_in_the_manual intel 'Intel MPI'
}

@test "Open MPI 5 has its Sessions behind a wrapper that starts it from a thread" {
    library openmpi5
    quietly "${RUN[@]}" -n 2 python3 -c 'import subprocess, sys, threading
threading.Thread(target=subprocess.run, args=[sys.argv[1:]]).start()' "$dynamic" sessions all
    says out '^sessions works'
}

@test "the agent loads the ranks' PMIx library, but not its namesake outside their container" {
    unshare --mount true || skip "needs mount namespaces"
    local system mount agent loaded=()
    system=$(pkg-config --variable=libdir pmix)/libpmix.so.2
    cp "$system" libpmix.so.2.13
    for mount in true 'mount --bind'; do
        start job "${RUN[@]}" unshare --mount sh -c '$0 "$1" "$2" && LD_PRELOAD=$2 exec "$3" hold' \
            "$mount" "$system" "$WORK/libpmix.so.2.13" "$dynamic"
        running job 1
        agent=$(agent_of job)
        loaded+=("$(grep -m 1 -o '/[^ ]*libpmix\.so.*' "/proc/$agent/maps")")
        end job
    done
    same "${loaded[*]}" "$WORK/libpmix.so.2.13 $(realpath "$system")"
}

@test "a caller that has hung up, and so could be anyone, does not start the PMIx server" {
    start job pinrun sh -c 'echo "0 $$ ${PMIX_SERVER_URI4##*:}"; exec sleep 300'
    running job 1
    local agent port
    agent=$(agent_of job) port=$(cut -d' ' -f3 job.out)
    kill -STOP "$agent"
    eventually in_state T "$agent"
    python3 -c 'import socket, struct, sys
for abruptly in 0, 1:
    with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as call:
        call.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", abruptly, 0))' "$port"
    kill -CONT "$agent"
    eventually has_no_caller "$port"
    eventually in_state S "$agent"
    lacks "/proc/$agent/maps" libpmix
    end job
}

@test "mpi4py.futures fills the free cores with spawned ranks, one on each" {
    hold neighbour 8
    quietly "${RUN[@]}" -n 1 /usr/bin/python3 "$ROOT/tests/programs/pool.py"
    same "$(grep -c ^worker out)" 3
    distinct 12 "$(cpus_in out)" "$(cpus_of neighbour)"
}

# bats test_tags=alone
@test "a spawned rank has a core of its own by the kernel's account" {
    real_machine 2
    exits 0 "${RUN[@]}" -n 1 -usize 2 /usr/bin/python3 "$ROOT/tests/programs/pool.py"
    local role cpus mask
    while read -r role _ cpus mask; do
        same "$role $(expand "${mask#*=}")" "$role $(expand "${cpus#*=}")"
    done <out
    has_lines 2 out
    # Other load on this machine may leave only one core.
    [[ -s err ]] || same "$(cpus_in out | sort -u | wc -l)" 2
}

@test "MPI_UNIVERSE_SIZE is the number of slots, or of the ranks that fit" {
    quietly "${RUN[@]}" --cpus-per-rank 3 "$dynamic" spawn 1
    says out '^parent .* universe=4 ' '^child .* universe=4 '
    distinct 6 "$(cpus_in out)"
    quietly "${RUN[@]}" -hosts localhost:5 -n 1 "$dynamic" spawn 1
    says out '^parent .* universe=5 '
}

@test "spawned ranks share cores with a warning, and do not wait for their parent" {
    pretend 'core:2 pu:1'
    exits 0 "${RUN[@]}" --when-full wait -n 1 "$dynamic" spawn 2
    one_message err 'warning: spawned world 1: too few cores are free.*leave cores free.*mpi_yield_when_idle'
    same "$(grep ^child out | cpus_in | sort | xargs)" "0 1"
    all_clear
}

@test "a spawned rank can spawn, and each world has its labels, files and report" {
    quietly "${RUN[@]}" --report=report -prepend-pattern '%g.%r ' "$dynamic" spawn 1 "$dynamic" middle
    says out '^0\.0 parent' '^2\.0 child'
    same "$(jq -c '[.ranks[] | .world // 0]' report)" '[0,1,2]'
    quietly "${RUN[@]}" -outfile-pattern log.%r "$dynamic" spawn-twice
    same "$(cut -d' ' -f1 log.0 | sort | xargs)" "child child spawn-twice"
}

@test "a spawn's directory and program are found over PMI-1 too" {
    library mpich5
    mkdir elsewhere tools
    printf '#!/bin/sh\npwd; exec "%s" child\n' "$dynamic" >tools/worker
    chmod +x tools/worker
    quietly "${RUN[@]}" "$dynamic" spawn 1 wdir=elsewhere "path=$WORK/tools" worker
    says out "^$WORK/elsewhere\$" '^spawn works'
}

@test "whatever goes wrong in a spawned world ends the job, and says so once" {
    exits 7 "${RUN[@]}" "$dynamic" spawn 1 "$dynamic" abort
    one_message err 'spawned world 1: rank 0 .*MPI_Abort'
    exits 127 "${RUN[@]}" "$dynamic" spawn 1 ./absent
    one_message err "spawned world 1: program './absent' not found"
    exits 1 "${RUN[@]}" "$dynamic" spawn 1 true
    one_message err 'spawned rank 0 .*without calling MPI_Init'
    exits 1 "${RUN[@]}" "$dynamic" spawn 1 "${dynamic%/*}/probe" leave-after
    one_message err 'spawned world 1: rank 0 .*MPI_Finalize'
    exits 125 "${RUN[@]}" "$dynamic" spawn 1 'host=no;name'
    one_message err 'cannot spawn for rank 0: .*not a host name'
    exits 125 pinrun --fabric shm "$dynamic" spawn 1
    one_message err 'shared memory alone'
    all_clear
}

# Starts a job whose second line of output is that of a spawned rank, and sets `child` to its pid.
hold_child() {
    start job "${RUN[@]}" "$dynamic" spawn 1 "$dynamic" hold
    running job 2
    child=$(awk '$1 == 0 { print $2 }' job.out)
}

@test "signals and kill -9 reach spawned ranks, which show in the status" {
    hold_child
    status_is '[.jobs[].job | endswith("+1")]' '[false,true]'
    end job
    all_clear
    hold_child
    kill -KILL "${pid[job]}"
    eventually gone "$child"
    all_clear
}

@test "the job lasts as long as a spawned rank, within its --timeout" {
    local lingers=(spawn 1 sh -c '"$0" child; echo lingering; until [ -e stop ]; do sleep 0.02; done; exit 3')
    start job "${RUN[@]}" "$dynamic" "${lingers[@]}" "$dynamic"
    eventually says job.out '^spawn works' ^lingering
    eventually status_is '[.jobs[].job | endswith("+1")]' '[true]'
    touch stop
    finishes 3 job
    rm stop
    exits 124 "${RUN[@]}" --timeout 1 "$dynamic" "${lingers[@]}" "$dynamic"
    all_clear
}
