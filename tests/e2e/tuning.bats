#!/usr/bin/env bats
# The variables that Pin gives ranks, and how they yield to the user's and the site's settings.
# shellcheck disable=SC2016,SC2030,SC2031 # ranks expand their own variables; each test has its PATH

load helpers
load transports

setup() {
    pin_setup
    unset "${!UCX_@}" "${!FI_@}" "${!HWLOC_@}"
    mkdir -p home/.openmpi
    export HOME=$WORK/home
}

# library NAME: sets `probe`.
library() {
    probe=$BUILD/tests/mpi/$1/probe
    [[ $1 == *4 || ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name $1"
}

# tuning_of ARGUMENT...
tuning_of() {
    pinrun --dry-run --json "$@" | jq -r '.tuning | to_entries[] | "\(.key)=\(.value)"'
}

needs_no_devices() {
    [[ $(tuning_of "$BUILD/tests/mpi/mpich4/probe") == *EVENTS* ]] ||
        skip "this machine has a device that an MPI library could use"
}

# look_like KINDS: pinrun then finds that hardware, as look_alike names it.
look_like() {
    "$ROOT/tests/e2e/look_alike" gpu true || skip "needs mount namespaces"
    pinctl status >/dev/null
    mkdir -p bin
    printf '#!/bin/sh\nexec "%s" %s "%s" "$@"\n' "$ROOT/tests/e2e/look_alike" "$1" \
        "$BUILD/bin/pinrun" >bin/pinrun
    chmod +x bin/pinrun
    PATH=$WORK/bin:$PATH
}

# inspect OPTION...: runs two ranks of `probe`, and keeps the variables and the maps of one.
inspect() {
    rm -f stop
    start job pinrun -n 2 "$@" "$probe" hold
    running job 2
    local rank
    rank=$(grep -Eo -m 1 '[0-9]+$' job.out)
    tr '\0' '\n' <"/proc/$rank/environ" >variables
    awk '{ print $6 }' "/proc/$rank/maps" | sort -u >maps
    touch stop
    finishes 0 job
}

@test "--dry-run lists just the start-up variables that the ranks get" {
    needs_no_devices
    library openmpi4
    export UCX_TLS=self,sm
    inspect --no-tuning
    grep -Eo '^[A-Za-z_]+=' variables | sed 's|^|^|' >plain
    inspect
    same "$(grep -E '^[A-Za-z_]+=' variables | grep -v ^PIN_ | grep -vf plain | sort)" \
        "$(tuning_of "$probe" | sort)"
    lacks maps 'libpsm'
    same "$(sed -n 's/^PIN_TUNED=//p' variables | xargs)" "$(tuning_of "$probe" | xargs)"
    quietly pinrun --dry-run "$probe"
    says out --no-tuning '^  OMPI_MCA_mtl=\^ofi,psm,psm2$'
    lacks out UCX_
}

@test "--no-tuning and PIN_TUNING=0 set none of the start-up variables" {
    library openmpi4
    same "$(tuning_of --no-tuning "$probe")$(PIN_TUNING=0 tuning_of "$probe")" ""
}

@test "the manual names the start-up variables with their values" {
    needs_no_devices
    library intel
    local open_mpi=${probe/intel/openmpi5}
    { tuning_of "$open_mpi" && tuning_of "$probe" && UCX_TLS=all tuning_of "$open_mpi"; } >given
    same "$(sort -u given)" \
        "$(sed -n 's/^\.It Li \(.*=.*\)/\1/p' "$ROOT/man/pin-tuning.7" | xargs -n 1 | sort)"
}

@test "a launch inside a rank does not take the start-up variables for the user's" {
    needs_no_devices
    PATH=${PATH/:/:$WORK:}
    ln -s "$(command -v mpiexec.openmpi)" mpiexec
    printf '%s\n' '#!/bin/sh' 'printenv OMPI_MCA_mtl >outer && exec "$@"' >run.py
    chmod +x run.py
    exits 1 pinrun ./run.py pinrun printenv OMPI_MCA_mtl OMPI_MCA_reachable
    empty out
    says outer psm2
    quietly pinrun ./run.py env OMPI_MCA_mtl=^ofi pinrun printenv OMPI_MCA_mtl
    same "$(<out)" ^ofi
}

@test "each library picks the same transports with and without the start-up variables" {
    ask_for_transports
    export MPIR_CVAR_NOLOCAL=1 # or MPICH would pass UCX by
    for name in openmpi4 mpich4 openmpi5 mpich5 mvapich intel; do
        library "$name"
        start plain pinrun --no-tuning -n 2 "$probe" alltoall
        exits 0 pinrun -n 2 "$probe" alltoall
        finishes 0 plain
        says <(transports_in out err) 'ob1|sysv|provider'
        same "$(transports_in out err)" "$(transports_in plain.out plain.err)"
    done
}

@test "a library is spared the search only for the kinds of hardware that the host lacks" {
    needs_no_devices
    library openmpi5
    local psm=OMPI_MCA_mtl=^psm,psm2 grace=UCX_MEM_BISTRO_GRACE_DURATION=1ms
    local cards='OMPI_MCA_mtl=^ofi,psm,psm2 OMPI_MCA_btl=^ofi,openib OMPI_MCA_reachable=weighted'
    for row in "gpu,display:$cards $grace" "infiniband:$psm $grace" "omnipath:$grace"; do
        look_like "${row%%:*}"
        same "$(tuning_of "$probe" | xargs)" "${row#*:}"
    done
    same "$(tuning_of "${probe/openmpi5/intel}")" ""
}

@test "beside a card UCX keeps its registration cache, and no release warns of Pin's variable" {
    look_like infiniband
    for name in mpich4 mpich5 mvapich; do
        library "$name"
        UCX_RCACHE_ENABLE=try quietly pinrun -n 2 "$probe" alltoall
        lacks out 'GRACE|registration cache'
    done
    library mpich5
    UCX_RCACHE_ENABLE=y inspect
    says variables GRACE_DURATION=1ms
    echo UCX_MEM_BISTRO_GRACE_DURATION=9ms >ucx.conf
    same "$(tuning_of "$probe")" ""
}

@test "Intel MPI is not told of tcp if a variable of psm3 is set, which can make it take that" {
    library intel
    same "$(PSM3_HAL=sockets tuning_of "$probe" | grep I_MPI)" ""
}

@test "a program that is no MPI program makes Pin look at no device and no topology" {
    pinctl status >/dev/null
    without_sanitizers # the leak check cannot run under a tracer
    quietly strace -f -o calls -e trace=%file pinrun -n 2 true
    says calls 'execve.*/true'
    lacks calls 'uevent_seqnum|xpmem|nvidia|/sys/bus/pci|\.xml'
}

@test "MPICH 5 starts with UCX's registration cache demanded by a file or by a wrapper" {
    library mpich5
    mkdir work
    echo UCX_RCACHE_ENABLE=y >work/ucx.conf
    quietly pinrun -wdir work "$probe"
    quietly pinrun env UCX_RCACHE_ENABLE=y "$probe"
    mv work/ucx.conf home
    quietly pinrun "$probe"
    same "$(<out)" "rank 0 of 1"
}

@test "a site's ucx.conf is found beside the libraries that the program loads" {
    needs_no_devices
    library mpich4
    mkdir -p ucx/{lib,etc/ucx}
    echo UCX_RCACHE_ENABLE=y >ucx/etc/ucx/ucx.conf
    same "$(LD_LIBRARY_PATH=$WORK/ucx/lib tuning_of "$probe")" ""
}

@test "a wrapper may choose Intel MPI's provider without a complaint" {
    library intel
    quietly pinrun env FI_PROVIDER=TCP "$probe"
    same "$(<out)" "rank 0 of 1"
}

@test "a tool, or the program itself, may choose Intel MPI's provider" {
    library intel
    quietly pinrun --tool 'all:env FI_PROVIDER=shm' "$probe"
    local lib=$PIN_TEST_MPI_ROOT/intel/lib
    cc -x c -o program - -L"$lib" -Wl,-rpath,"$lib" -lmpi <<END
#include <stdlib.h>
int MPI_Init(int *, char ***), MPI_Finalize(void);
int main(void) { return setenv("FI_PROVIDER", "shm", 1) || MPI_Init(0, 0) || MPI_Finalize(); }
END
    quietly pinrun ./program
}

@test "UCX keeps its full wait for threads where another library could have started some" {
    look_like infiniband
    library mpich5
    local lib=$PIN_TEST_MPI_ROOT/mpich5/lib
    cc -x c -shared -o libother.so - <<<'int other;'
    local link=(cc -x c - "-Wl,--no-as-needed,-rpath,$lib" -L"$lib" -L. -lmpi -lm)
    "${link[@]}" -o alone <<<'int main(void) {}'
    "${link[@]}" -o beside -lother <<<'int main(void) {}'
    same "$(tuning_of ./alone)" UCX_MEM_BISTRO_GRACE_DURATION=1ms
    same "$(tuning_of ./beside)$(tuning_of -genv LD_PRELOAD "$WORK/libother.so" ./alone)" ""
}

@test "Open MPI uses the transports that a site's file names" {
    library openmpi4
    mkdir etc
    printf '%s\n' 'pml = ob1' 'btl = self,tcp' 'btl_tcp_if_include = lo' >etc/openmpi-mca-params.conf
    OPAL_SYSCONFDIR=$WORK/etc inspect
    says maps btl_tcp
    lacks maps vader
}

@test "the site's file is that of the Open MPI that the program links, whatever is on PATH" {
    needs_no_devices
    library openmpi4
    mkdir -p site/{lib,etc}
    cp "$(ldd "$probe" | awk '/libmpi.so/ { print $3 }')" site/lib
    export LD_LIBRARY_PATH=$WORK/site/lib
    same "$(tuning_of "$probe")" ""
    echo 'btl = ^usnic' >site/etc/openmpi-mca-params.conf
    same "$(tuning_of "$probe" | grep btl)" OMPI_MCA_btl=^usnic,ofi,openib
}

@test "Open MPI keeps its shared memory where a file says, under either name of the setting" {
    mkdir memory
    for pair in openmpi4:vader openmpi5:sm; do
        library "${pair%:*}"
        echo "btl_${pair#*:}_backing_directory = $WORK/memory" >home/.openmpi/mca-params.conf
        inspect
        says maps "$WORK/memory/.*_segment"
    done
}

@test "ranks that share a core are not told to yield if a file says otherwise" {
    echo 'mpi_yield_when_idle = 0' >home/.openmpi/mca-params.conf
    exits 0 pinrun -n 13 sh -c 'echo "${OMPI_MCA_mpi_yield_when_idle-unset} $I_MPI_WAIT_MODE"'
    same "$(sort -u out)" "unset 1"
}

@test "Open MPI has no complaint about what a site's override file fixes" {
    library openmpi4
    mkdir etc
    printf '%s\n' 'mtl = ^ofi,psm,psm2' 'btl = ^openib,ofi' 'btl_vader_backing_directory = /dev/shm' \
        'hwloc_base_binding_policy = core' >etc/openmpi-mca-params-override.conf
    OPAL_SYSCONFDIR=$WORK/etc quietly pinrun -n 2 "$probe"
}

@test "-iface works for Open MPI although a file excludes interfaces" {
    library openmpi4
    printf '%s\n' 'pml = ob1' 'btl = self,tcp' 'btl_tcp_if_exclude = lo,docker0' \
        >home/.openmpi/mca-params.conf
    quietly pinrun -n 2 -iface lo "$probe" alltoall
    says out ' 0 wrong'
}

@test "I_MPI_FABRICS and -iface yield to a library's file" {
    printf '%s\n' UCX_TLS=self UCX_NET_DEVICES=all >ucx.conf
    echo 'btl = self,vader' >home/.openmpi/mca-params.conf
    I_MPI_FABRICS=shm:tcp exits 1 pinrun -iface lo printenv UCX_TLS UCX_NET_DEVICES OMPI_MCA_btl
    empty out
}

@test "ranks are not pointed at their nearest cards if a file chooses cards" {
    recorded_machine power9-smt4-cpuless-numa
    local show=(printenv UCX_NET_DEVICES OMPI_MCA_btl_openib_if_include)
    quietly pinrun "${show[@]}"
    echo UCX_NET_DEVICES=mlx5_3:1 >ucx.conf
    exits 1 pinrun --no-tuning "${show[@]}"
    empty out
    rm ucx.conf
    echo 'btl_openib_if_exclude = mlx5_0' >home/.openmpi/mca-params.conf
    exits 1 pinrun --no-tuning "${show[@]}"
    empty out
}

@test "on a host with a GPU, --fabric leaves UCX its transports, and its memory events" {
    unshare --mount true || skip "needs mount namespaces"
    library mpich4
    mkdir -p driver/nvidia
    local with_gpu=(unshare --mount sh -c 'mount --bind driver /proc/driver && exec "$@"' -)
    pinctl status >/dev/null
    quietly "${with_gpu[@]}" pinrun --fabric shm printenv UCX_TLS
    says out '^\^tcp'
    for fabric in shm shm:tcp; do
        quietly "${with_gpu[@]}" pinrun -n 2 --fabric "$fabric" "$probe" alltoall
        same "$(<out)" "alltoall of 2 ranks: 0 wrong"
    done
    quietly "${with_gpu[@]}" pinrun --dry-run --json "$probe"
    same "$(jq -c .tuning out)" '{}'
}

@test "I_MPI_FABRICS keeps its old names, except for an Intel MPI that has dropped them" {
    library intel
    export I_MPI_FABRICS=shm:tcp
    quietly pinrun "$probe"
    same "$(<out)" "rank 0 of 1"
    mkdir -p 2018/bin
    install /dev/null 2018/bin/mpiexec
    PATH=$WORK/2018/bin:$PATH quietly pinrun printenv I_MPI_FABRICS
    same "$(<out)" shm:tcp
}

@test "Intel MPI is not sent to the PMI library that a site names for srun" {
    library intel
    I_MPI_PMI_LIBRARY=/usr/lib/$(uname -m)-linux-gnu/libpmi2.so I_MPI_PMI=pmi2 \
        quietly pinrun -n 2 "$probe"
    same "$(sort out | xargs)" "rank 0 of 2 rank 1 of 2"
}

@test "Intel MPI over psm3 prints nothing of its own" {
    library intel
    PSM3_HAL=loopback PSM3_DEVICES=self I_MPI_OFI_PROVIDER=psm3 quietly pinrun "$probe"
    same "$(<out)" "rank 0 of 1"
}

@test "a spawned world has its parents' key for psm, and another job has not" {
    library openmpi4
    local note=(sh -c 'echo "$I_MPI_HYDRA_UUID $OMPI_MCA_orte_precondition_transports" >>keys
        exec "$@"' -)
    exits 0 pinrun "${note[@]}" "${probe%/*}/dynamic" spawn 1 "${note[@]}" "${probe%/*}/dynamic" child
    quietly pinrun "${note[@]}" true
    same "$(uniq -c keys | awk '{ print $1 }' | xargs)" "2 1"
}

@test "a user's variables that only resemble a launcher's reach the ranks" {
    local kept=(PMI_ROOT MPI_LOCAL_DIR MY_COMM_WORLD_SPLIT OMPI_MCA_ess_base_verbose)
    quietly env "${kept[@]/%/=7}" pinrun printenv "${kept[@]}"
    same "$(xargs <out)" "7 7 7 7"
}
