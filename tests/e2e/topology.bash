# Comparing what hwloc says with the topology that a rank is handed, and without.
# shellcheck shell=bash

# answers FOLDER PID: what the hwloc there says of objects, devices, distances, allowed CPUs and
# that process's binding. The names of PCI vendors and classes come from a plugin, and are left out.
answers() {
    "$1/lstopo-no-graphics" --whole-io --disallowed --cpuset --of console |
        sed 's/ ([0-9]*[KMGT]B\( total\)\?) / /' &&
        "$1/lstopo-no-graphics" --distances && "$1/hwloc-calc" all &&
        "$1/hwloc-info" --support | grep -v '^discovery\|^misc' && "$1/hwloc-bind" --get --pid "$2"
}

# hold_mpich: sets `rank`, and HANDED, the variables of hwloc that its children would inherit.
hold_mpich() {
    start job pinrun "$BUILD/tests/mpi/mpich4/probe" hold
    running job 1
    rank=$(cut -d' ' -f2 job.out)
    mapfile -t HANDED < <(tr '\0' '\n' <"/proc/$rank/environ" | grep ^HWLOC_)
    ((${#HANDED[@]})) || skip "this machine has a GPU, about which hwloc may ask its driver"
}

# answers_agree FOLDER [PREFIX...]
answers_agree() {
    local ask=(bash -c "$(declare -f answers); answers \"\$@\"" - "$1" "$rank")
    quietly "${@:2}" "${ask[@]}"
    mv out own
    quietly "${@:2}" env "${HANDED[@]}" "${ask[@]}"
    says out 'PU L#0'
    diff own out
}
