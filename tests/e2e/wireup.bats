#!/usr/bin/env bats
# MPI programs behind wrappers, other clients of PMI and PMIx, and what they are told.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

# Python closes all descriptors above 2 for its child.
SUBPROCESS=(python3 -c 'import subprocess, sys; sys.exit(subprocess.call(sys.argv[1:]))')

setup() {
    pin_setup
    libraries=(openmpi4 mpich4 ${PIN_TEST_MPI_ROOT:+openmpi5 mpich5 mvapich intel})
}

probe_of() {
    echo "$BUILD/tests/mpi/$1/probe"
}

# build PROGRAM FLAG...
build() {
    cc -o "$1" "$ROOT/tests/programs/wireup/$1.c" "${@:2}"
}

# build_with_mpi LIBRARY PROGRAM FLAG...
build_with_mpi() {
    local prefix=${PIN_TEST_MPI_ROOT-}/$1 flags
    if [[ $1 == openmpi4 ]]; then
        read -ra flags < <(pkg-config --cflags --libs ompi-c)
    else
        [[ ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the libraries"
        flags=(-I"$prefix/include" -L"$prefix/lib" "-Wl,-rpath,$prefix/lib" -lmpi)
    fi
    build "${@:2}" "${flags[@]}"
}

# all_end_for_rank_1 COMMAND...: with each library's probe as the last argument.
all_end_for_rank_1() {
    local library
    for library in "${libraries[@]}"; do
        start "$library" pinrun -n 2 "$@" "$(probe_of "$library")"
    done
    for library in "${libraries[@]}"; do
        finishes 1 "$library"
        one_message "$library.err" '^pinrun: rank 1 .*MPI_Finalize'
    done
    all_clear
}

# offered COMMAND...: prints how a rank that runs it is to reach PMI. The command runs ./show.
offered() {
    ln -sf "$(command -v env)" show
    pinrun "$@" | sed -n 's/^PMI_\(FD\|PORT\)=.*/\1/p' | xargs
}

@test "a rank that crashes in a script's first MPI program ends the job" {
    all_end_for_rank_1 sh -c '"$0" crash; "$0"'
}

@test "a program that leaves without MPI_Finalize ends the job, though its wrapper stays" {
    all_end_for_rank_1 sh -c '"$0" leave-after & exec sleep 300'
}

@test "a program that crashes behind Python ends the job, though Python stays" {
    exits 1 pinrun -n 2 python3 -c 'import subprocess, sys, time
subprocess.call(sys.argv[1:])
time.sleep(300)' "$(probe_of mpich4)" crash
    one_message err '^pinrun: rank 1 .*MPI_Finalize'
}

@test "MPI_Abort's code becomes the exit status, though the wrapper stays" {
    for library in openmpi4 ${PIN_TEST_MPI_ROOT:+mpich5}; do
        exits 17 pinrun -n 2 sh -c '"$0" abort 17; exec sleep 300' "$(probe_of "$library")"
        one_message err 'rank 1.*abort'
    done
}

@test "a script runs one MPI program after another" {
    for library in openmpi4 ${PIN_TEST_MPI_ROOT:+openmpi5 mpich5}; do
        exits 0 pinrun -n 2 sh -c '"$0" && "$0"' "$(probe_of "$library")"
        lacks err '^pinrun' # a library may have remarks of its own on the host's network
        same "$(sort out | uniq -c | xargs)" "2 rank 0 of 2 2 rank 1 of 2"
    done
}

@test "a script may send each PMI request from another subshell, and finds PMI_dead_processes" {
    quietly pinrun -n 2 bash -c 'ask() { echo "cmd=$*" >&"$PMI_FD" && read -r r <&"$PMI_FD" && echo "$r"; }
        for request in "init pmi_version=1" get_maxes barrier_in "get key=PMI_dead_processes" finalize; do
            (ask "$request")
        done'
    same "$(grep -cx 'cmd=get_result rc=0 value=' out) $(grep -c finalize_ack out)" "2 2"
}

@test "Flux's broker is answered with PMI 1.1, which it insists on, and others with 1.2" {
    cp /bin/bash flux-broker
    ask='echo cmd=init pmi_version=1 pmi_subversion=1 >&"$PMI_FD"; read -r reply <&"$PMI_FD"
        echo "$PMI_RANK $reply"; echo cmd=finalize >&"$PMI_FD"; read -r reply <&"$PMI_FD"'
    quietly pinrun bash -c './flux-broker -c "$0"; true "$PMI_FD"' "$ask" : bash -c "$ask"
    says out '^0 .* pmi_subversion=1 rc=0' '^1 .* pmi_subversion=2 rc=0'
}

@test "ranks make one job behind a wrapper that closes descriptors" {
    for library in "${libraries[@]}"; do
        exits 0 pinrun -n 2 "${SUBPROCESS[@]}" "$(probe_of "$library")" alltoall
        same "$(cat out)" "alltoall of 2 ranks: 0 wrong"
    done
}

@test "-pmi-port makes one job, also of MPICH 4 programs that follow each other" {
    quietly pinrun -pmi-port -n 2 sh -c '"$0" && "$0" && echo "id $PMI_ID"' "$(probe_of mpich4)"
    same "$(sort out | uniq -c | xargs)" "1 id 0 1 id 1 2 rank 0 of 2 2 rank 1 of 2"
}

@test "ranks get a PMI port where something closes descriptors, unless the socket is needed" {
    printf '#!/usr/bin/env python3\nimport subprocess\nsubprocess.call("./show")\n' >driver
    printf '#!/bin/sh\r\n./driver\n' >outer
    printf 'eval "exec 9>&-"; ./show\n' >closing
    printf 'import os, subprocess\nos.environ["PMI_FD"]\nos.system("./show")\n' >client.py
    printf 'import os, subprocess # and mpi4py\nos.system("./show")\n' >solver.py
    chmod +x driver
    same "$(offered ./show)" FD
    same "$(offered sh -c ./show)" FD
    same "$(offered ./driver)" PORT
    same "$(offered env A=1 sh outer)" PORT
    same "$(offered sh closing)" PORT
    same "$(offered python3 client.py)" FD
    same "$(offered python3 solver.py)" FD
    same "$(offered perl -e 'system "./show"')" FD
    same "$(offered perl -e 'system "./show"' "$(probe_of mpich4)")" PORT
    same "$(offered sh -c 'true "$PMI_FD"; ./driver')" FD
    same "$(offered -n 1 ./show : -n 1 ./driver | tr ' ' '\n' | sort | xargs)" "FD PORT"
}

@test "words in comments, messages, variables and data files do not give a rank the port" {
    echo 'subprocess: import with sudo' >input
    for line in '# needs no sudo' ': # nor docker, nor ./driver' 'echo "done; without sudo" >&2' \
        'if command -v podman; then :; fi' 'which docker' ': podman.log' 'true 2>&- <&-' \
        'docker=0; : "${docker}"' ': the subprocess' ': ./show ./input' \
        "for node in a; do : ./probe; done"; do
        printf '#!/bin/sh\n./show\n%s\n:\n' "$line" >script
        ln -sf "$(probe_of mpich4)" probe
        same "$line $(offered sh script input)" "$line FD"
    done
    for line in ': $# "a # b" sudo' 'echo a | : sudo' 'fd=9; eval "exec $fd>&-"'; do
        printf './show\n%s\n' "$line" >script
        same "$line $(offered sh script)" "$line PORT"
    done
}

@test "--net and --network keep the socket, unless they name the host's network" {
    for option in --net '--network none' --network=bridge; do
        same "$(offered sh -c "./show; : podman run $option image")" FD
    done
    same "$(offered sh -c './show; : podman run --network=host image')" PORT
    same "$(offered sh -c ./show podman run --net host image)" PORT
}

@test "MPI starts behind an unknown wrapper with its own network, in a script that mentions sudo" {
    unshare -Urn true || skip "needs user and network namespaces"
    cp "$(command -v unshare)" sandbox
    printf '#!/bin/sh\n# needs no sudo\nexec ./sandbox -Urn "$@"\n' >script
    exits 0 pinrun -n 1 sh script "$(probe_of mpich4)"
    says out '^rank 0 of 1$'
}

@test "ranks keep the PMI socket in a network of their own, and on a host without loopback" {
    unshare --net true || skip "needs network namespaces"
    same "$(offered unshare --net python3 -c 'import subprocess; subprocess.call("./show")')" FD
    exits 0 unshare --net pinrun -pmi-port ./show
    says out '^PMI_FD='
    one_message err 'pmi-port is ignored .*loopback'
}

@test "a rank's PMI port is shut to other users, and open to root as behind sudo" {
    needs_root
    install -D -t bin "$BUILD"/bin/{pinrun,pind}
    chmod 755 .
    install -d -o 54321 home
    start job setpriv --reuid 54321 --regid 54321 --clear-groups env PIND_DIR="$WORK/home/pind" \
        bin/pinrun -pmi-port sh -c 'echo "0 $$ ${PMI_PORT#*:}"; exec sleep 300'
    running job 1
    local ask=(bash -c 'exec 5<>"/dev/tcp/127.0.0.1/$0"; echo cmd=get_appnum >&5; head -n 1 <&5'
        "$(cut -d' ' -f3 job.out)")
    exits '*' setpriv --reuid 54322 --regid 54322 --clear-groups "${ask[@]}"
    empty out
    exits 0 "${ask[@]}"
    says out '^cmd=appnum'
    end job
}

@test "a program linked with Slurm's libpmi2 exchanges data, spawns and aborts" {
    build pmi2_client -lpmi2
    local facts='mapping=\(vector,\(0,1,2\)\) leader=0'
    quietly pinrun -n 1 ./pmi2_client spawn : -n 1 ./pmi2_client
    says out "^rank=0 size=2 appnum=0 spawned=0 mode=spawn next=\[a;b =1;\] $facts port=harbour$" \
        "^rank=1 size=2 appnum=1 spawned=0 mode= next=\[a;b =0;\] $facts$" \
        '^rank='{0,1}' size=2 appnum=0 spawned=1 mode=child '
    quietly pinrun -n 2 "${SUBPROCESS[@]}" ./pmi2_client
    says out '^rank='{0,1}' size=2 .*leader=0'
    exits 1 pinrun -n 2 ./pmi2_client abort
    one_message err 'rank 1 .*abort'
}

@test "MPICH 5 hears which kinds of memory were asked for" {
    build_with_mpi mpich5 launch_info
    quietly pinrun -memory-alloc-kinds system,mpi:alloc_mem ./launch_info
    says out '^0 mpi_memory_alloc_kinds=.*mpi:alloc_mem'
}

@test "Open MPI runs though LD_LIBRARY_PATH leads to a PMIx older than 4" {
    echo 'int PMIx_server_init;' | cc -shared -Wl,-soname,libpmix.so.2 -o libpmix.so.2 -xc -
    LD_LIBRARY_PATH=$WORK quietly pinrun -n 2 env -u LD_LIBRARY_PATH "$(probe_of openmpi4)"
    same "$(sort out | xargs)" "rank 0 of 2 rank 1 of 2"
}

# Takes commands for sh and their arguments.
IN_NEW_NETWORK=(unshare --net sh -c 'PATH=$PATH:/usr/sbin ip link set lo up && eval "$0"')

# The kernel also counts one whenever a rank is kept from running for 40 ms, so this may take tries.
has_no_delayed_ack() {
    "${IN_NEW_NETWORK[@]}" '"$@" && cat /proc/net/netstat' \
        pinrun -n 1 "$(probe_of openmpi4)" >counts
    same "$(awk '/^TcpExt/ { for (i = 1; i <= NF; i++) if ($i == "DelayedACKs") at = i; n = $at }
        END { print n }' counts)" 0
}

@test "Open MPI never waits for a delayed ACK of the PMIx server" {
    unshare --net true || skip "needs network namespaces"
    eventually has_no_delayed_ack
}

@test "PMIx messages that are larger than the sockets' buffers arrive whole" {
    [[ -w /proc/sys/net/ipv4/tcp_wmem ]] || skip "needs root, and a /proc/sys that can be written"
    unshare --net true || skip "needs network namespaces"
    quietly "${IN_NEW_NETWORK[@]}" 'echo 4096 4096 4096 >/proc/sys/net/ipv4/tcp_wmem && exec "$@"' \
        pinrun -n 2 "$(probe_of openmpi4)" hello "$(printf '%100000s' x)"{,,}
    same "$(sort out | xargs)" "rank 0 of 2 rank 1 of 2"
}

@test "Open MPI's MPI_INFO_ENV describes each segment" {
    for library in openmpi4 ${PIN_TEST_MPI_ROOT:+openmpi5}; do
        build_with_mpi "$library" launch_info
        quietly pinrun -n 2 ./launch_info a b : -n 1 -wdir tmp "$WORK/launch_info" c
        says out '^'{0,1,2}' '{'command=.*launch_info',maxprocs=3,ompi_num_apps=2}'$' \
            '^1 argv=a b$' "^1 wdir=$WORK$" '^2 argv=c$' "^2 wdir=$WORK/tmp$" \
            '^2 ompi_np=2 1$' '^2 ompi_first_rank=0 2$'
    done
}

# bats test_tags=alone
@test "Open MPI 5 knows where its ranks are bound" {
    real_machine 2
    build_with_mpi openmpi5 launch_info
    quietly pinrun -n 2 ./launch_info
    same "$(sed -n 's/^. bound=socket .*\[core \([0-9]*\).*/\1/p' out | sort -u | wc -l)" 2
}

@test "an OpenSHMEM program runs under the name oshrun" {
    build_with_mpi openmpi5 shmem_ring -loshmem
    exits 0 "$BUILD/compat/oshrun" -n 2 ./shmem_ring
    same "$(sort out | xargs)" "0 of 2 got 1 1 of 2 got 0"
}
