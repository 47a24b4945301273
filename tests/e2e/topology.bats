#!/usr/bin/env bats
# The topology that ranks are handed, against what hwloc finds by itself.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load topology

setup() {
    pin_setup
    unset "${!HWLOC_@}"
    PROBE=$BUILD/tests/mpi/mpich4/probe
}

# A rank that asks for the topology as MPICH 5 does, and prints the file.
ASK=(bash -c 'echo cmd=get key=PMI_hwloc_xmlfile >&"$PMI_FD"; read -r reply <&"$PMI_FD"
    [[ $reply == *rc=0* ]] && cat "${reply##*value=}"')

@test "a rank is handed the topology, unless the user's variables say otherwise" {
    quietly pinrun "${ASK[@]}"
    says out '"Core"'
    exits 1 pinrun --no-tuning "${ASK[@]}"
    HWLOC_COMPONENTS=linux exits 1 pinrun "${ASK[@]}"
    HWLOC_COMPONENTS=linux exits 1 pinrun -genvlist PATH "${ASK[@]}"
}

@test "the handed topology has the host's devices, both when it is found and when it was kept" {
    lstopo-no-graphics --whole-io --of console >own
    for _ in found kept; do
        quietly pinrun "${ASK[@]}"
        same "$(lstopo-no-graphics -i out --if xml --whole-io --of console | grep -E 'PCI|"')" \
            "$(grep -E 'PCI|"' own)"
    done
}

@test "the kept topology is used until the kernel reports a device event, and never if cut short" {
    needs_root
    echo 1 >events
    pinctl status >/dev/null
    quietly unshare --mount bash -ec 'mount --bind events /sys/kernel/uevent_seqnum
        marked() { pinrun "$@" | grep -c Marked || true; }
        mark() { sed -i "s/\"Linux\"/\"Marked\"/" "$PIND_DIR/topology"; }
        marked "$@"; mark; marked "$@"
        echo 2 >events; marked "$@"
        mark; truncate -s -20 "$PIND_DIR/topology"; marked "$@"; pinrun "$@" | grep -c "</topology>"' \
        - "${ASK[@]}"
    says <(xargs <out) '^0 [1-9][0-9]* 0 0 1$'
}

@test "MPICH 4 reads the handed topology, but not with --no-tuning or a variable of hwloc" {
    hold_mpich
    without_sanitizers # the leak check cannot run under a tracer
    for how in 'pinrun:1' 'pinrun --no-tuning:0' 'env HWLOC_HIDE_ERRORS=1 pinrun:0'; do
        # shellcheck disable=SC2086 # the words of a command
        exits 0 strace -f -o calls -e trace=openat ${how%:*} "$PROBE"
        same "$(grep -c -m 1 'host\.xml.*O_RDONLY' calls)" "${how#*:}"
    done
}

# bats test_tags=alone
@test "hwloc answers alike with the handed topology: in a child, another release, and after a move" {
    real_machine 2
    hold_mpich
    answers_agree /usr/bin
    taskset -pc "${cores[0]},${cores[1]}" "$rank" >/dev/null
    answers_agree /usr/bin
    [[ ! ${PIN_TEST_MPI_ROOT-} ]] || answers_agree "$PIN_TEST_MPI_ROOT/mpich5/bin"
}

@test "hwloc answers alike in a container that cannot see the handed topology's file" {
    needs_root
    hold_mpich
    answers_agree /usr/bin unshare --mount sh -c 'mount -t tmpfs shm /dev/shm && exec "$@"' -
}

@test "a program that calls hwloc, itself or through others, gets no variable of hwloc" {
    cc -x c -shared -o libother.so - <<<'int other(void) { return 0; }'
    for call in 'system("true")' 'hwloc_topology_init(&topology)' 'other()'; do
        cc -x c -o program - -Wl,--as-needed,-rpath,"$WORK" -lmpich -lhwloc -L. -lother <<END
#include <hwloc.h>
#include <stdlib.h>
int MPI_Init(int *, char ***), MPI_Finalize(void), other(void);
hwloc_topology_t topology;
int main(void) { return MPI_Init(0, 0) || MPI_Finalize() || $call || getenv("HWLOC_XMLFILE"); }
END
        quietly pinrun ./program
    done
    quietly pinrun --tool "all:sh -c '! printenv HWLOC_XMLFILE'" "$PROBE"
}

@test "a program that links only the bindings of MPICH 5 gets no variable of hwloc" {
    [[ ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the libraries"
    local lib=$PIN_TEST_MPI_ROOT/mpich5/lib
    cc -x c -o program - -Wl,--no-as-needed,-rpath,"$lib" -L"$lib" -lmpifort \
        <<<'char *getenv(const char *); int main(void) { return !!getenv("HWLOC_XMLFILE"); }'
    quietly pinrun ./program
}

@test "beside a GPU, a library whose hwloc may ask the driver searches the host itself" {
    local with_gpu=("$ROOT/tests/e2e/look_alike" gpu)
    "${with_gpu[@]}" true || skip "needs mount namespaces"
    pinctl status >/dev/null
    exits 1 "${with_gpu[@]}" pinrun "${ASK[@]}"
    start job "${with_gpu[@]}" pinrun "$PROBE" hold
    running job 1
    lacks <(tr '\0' '\n' <"/proc/$(cut -d' ' -f2 job.out)/environ") ^HWLOC_
}
