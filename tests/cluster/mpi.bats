#!/usr/bin/env bats
# MPI programs across hosts, and the fabric on hosts that have no RDMA.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

MIB=$((1 << 20))

# library NAME: sets `probe`.
library() {
    [[ $1 == *4 || ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the libraries"
    probe=$BUILD/tests/mpi/$1/probe
}

# bytes_on INTERFACE: what n2 has sent there.
bytes_on() {
    host run n2 cat "/sys/class/net/$1/statistics/tx_bytes"
}

# prints LINES OPTION...: runs a job that prints so many lines, into job.out. Over TCP, MPICH 4.0
# often hangs in MPI_Finalize, under its own launcher too, so its jobs are ended once they have.
prints() {
    start job pinrun "${@:2}"
    running job "$1"
    empty job.err
    if [[ $probe == */mpich4/* ]]; then
        kill -TERM "${pid[job]}" || true
        finishes '@(0|143)' job
    else
        finishes 0 job
        empty job.err
    fi
}

# Each rank sends each other 1 MiB. Over TCP, a host's two would put 2 MiB on its loopback.
exchange() {
    local within between
    within=$(bytes_on lo) between=$(bytes_on eth0)
    prints 1 -hosts n2,n3 -ppn 2 -n 4 "$@" "$probe" alltoall $((MIB / 4))
    same "$(cat job.out)" "alltoall of 4 ranks: 0 wrong"
    within=$(($(bytes_on lo) - within)) between=$(($(bytes_on eth0) - between))
    ((within < MIB && between >= 4 * MIB)) || fail "$within bytes within n2, $between out of it"
}

works_across_hosts() {
    library "$1"
    exchange
    exchange --fabric shm:tcp -iface eth0
    exits 17 pinrun -hosts n2,n3 -n 2 "$probe" abort 17
    says err '^pinrun: .*rank 1.*abort'
    clear_on n2 n3
}

@test "Open MPI 4 uses shared memory within two hosts and TCP between them" {
    works_across_hosts openmpi4
}

@test "Open MPI 5 uses shared memory within two hosts and TCP between them" {
    works_across_hosts openmpi5
}

@test "MPICH 4 uses shared memory within two hosts and TCP between them" {
    works_across_hosts mpich4
}

@test "MPICH 5 uses shared memory within two hosts and TCP between them" {
    works_across_hosts mpich5
}

@test "MVAPICH uses shared memory within two hosts and TCP between them" {
    works_across_hosts mvapich
}

@test "Intel MPI uses shared memory within two hosts and TCP between them" {
    works_across_hosts intel
}

@test "Open MPI runs across four hosts, also as a tree and with direct modex" {
    for name in openmpi4 openmpi5; do
        library "$name"
        quietly pinrun -hosts n1,n2,n3,n4 -ppn 2 -n 8 "$probe" alltoall
        same "$(cat out)" "alltoall of 8 ranks: 0 wrong"
        PIN_FANOUT=1 OMPI_MCA_pmix_base_async_modex=1 OMPI_MCA_pmix_base_collect_data=0 \
            quietly pinrun -hosts n1,n2,n3,n4 -n 4 "$probe" alltoall
        same "$(cat out)" "alltoall of 4 ranks: 0 wrong"
    done
}

@test "ranks distributed in turn over unequal hosts know which ranks are on their host" {
    for name in mpich4 intel; do
        library "$name"
        prints 3 -hosts n2,n3 -ppn 1 -n 3 "$probe" masks
        says job.out '^rank='{0,2}' .*local=2 .*host=n2' '^rank=1 .*local=1 .*host=n3'
    done
    library openmpi4
    prints 6 -hosts n2:3,n3:1,n4:2 --map-by node -n 4 "$probe" masks : -n 2 "$probe" masks
    says job.out '^rank='{0,3}' .*local=3 appnum=0 host=n2' '^rank=5 .*local=3 appnum=1 host=n2' \
        '^rank=1 .*local=1 appnum=0 host=n3' \
        '^rank=2 .*local=2 appnum=0 host=n4' '^rank=4 .*local=2 appnum=1 host=n4'
}

@test "Intel MPI takes a script's old I_MPI_FABRICS without complaint" {
    library intel
    I_MPI_FABRICS=shm:tcp exchange
}

@test "verbs on hosts without a port fail before launch, but a preference only warns" {
    exits 125 pinrun -hosts n2,n3 -n 2 --fabric shm:verbs "${WHERE[@]}"
    one_message err 'n[23].*no RDMA device'
    empty out
    clear_on n2 n3
    I_MPI_FABRICS=shm:ofa exits 0 pinrun -hosts n2,n3 -n 2 printenv I_MPI_FABRICS
    one_message err 'I_MPI_FABRICS.*no RDMA device'
    same "$(xargs <out)" "shm:ofa shm:ofa"
}

@test "shared memory alone is refused for a job on two hosts, but may be preferred" {
    library openmpi4
    exits 125 pinrun -hosts n2,n3 -n 2 --fabric shm "$probe"
    one_message err 'shm'
    I_MPI_FABRICS=shm exits 0 pinrun -hosts n2,n3 -n 2 "$probe" alltoall
}

@test "an interface that a host lacks is named" {
    exits 125 pinrun -hosts n2 -iface ib7 true
    one_message err 'n2.*ib7'
}

@test "the fabric check names each host that has no RDMA device, and needs no free core" {
    hold full 12 -hosts n3
    exits 1 pinrun -hosts n2:4,n3:4 --check-fabric
    says out '^Fault: n2: no RDMA device' '^Fault: n3: no RDMA device' 'found 2 faults'
    empty err
}

# dynamic_library NAME: sets `dynamic`, and spares the library its probing.
dynamic_library() {
    library "$1"
    dynamic=${probe%/*}/dynamic
    export UCX_MEM_EVENTS=no
}

@test "ranks on two hosts spawn onto the host with most room, or onto those named" {
    hold neighbour 6 -hosts n4
    dynamic_library mpich5
    quietly pinrun --fabric shm:tcp -hosts n4,n2,n3 -ppn 1 -n 2 "$dynamic" spawn 2
    says out '^parent rank=1 .*host=n2' '^child rank='{0,1}' .*host=n3' '^spawn works'
    dynamic_library openmpi5
    quietly pinrun --fabric shm:tcp -hosts n2,n3 -n 2 "$dynamic" spawn 2 host=n1,n3
    says out '^child rank=0 .*host=n1' '^child rank=1 .*host=n3' '^spawn works'
    end neighbour
    clear_on n1 n2 n3 n4
}

@test "names, connections and Sessions reach across hosts" {
    for trial in {openmpi5,mpich5}:sessions mpich5:names openmpi4:connect; do
        dynamic_library "${trial%:*}"
        quietly pinrun --fabric shm:tcp -hosts n2,n3 -ppn 2 -n 4 "$dynamic" "${trial#*:}"
        says out works
    done
}

@test "kill -9 of pinrun ends ranks spawned elsewhere, and a spawn on a missing host the job" {
    dynamic_library openmpi4
    start job pinrun -hosts n2 "$dynamic" spawn 2 host=n1,n3 "$dynamic" hold
    running job 3
    kill -KILL "${pid[job]}"
    clear_on n1 n2 n3
    without_pin n4
    exits 125 pinrun -hosts n2 "$dynamic" spawn 1 host=n4
    one_message err 'spawned world 1: n4: '
    clear_on n2
}

@test "PMI-2 joins hosts, and keeps each host's attributes to it" {
    cc -o pmi2_client "$ROOT/tests/programs/wireup/pmi2_client.c" -lpmi2
    quietly pinrun -hosts n2,n3 -ppn 2 -n 4 -pmi-port ./pmi2_client
    says out '^rank=1 size=4 .* next=\[a;b =2;\] mapping=\(vector,\(0,2,2\)\) leader=0$' \
        '^rank=3 size=4 .* next=\[a;b =0;\] .* leader=2$'
    clear_on n2 n3
}
