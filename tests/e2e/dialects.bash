# What the tests of the command line share. They plan jobs on a pretend machine and start nothing.
# shellcheck disable=SC2154 # helpers.bash sets the variables

# Two packages of six cores; core N has CPUs N and N+12.
# shellcheck disable=SC2034
THREADED='package:2 numa:1 l3:1 core:6 pu:2(indexes=2*12:1*2)'

# plan ARGUMENT...: leaves the JSON in `out`. $AS names a link to go through, $ON the machine.
plan() {
    local launcher=${AS:+$BUILD/compat/$AS}
    exits "${STATUS:-0}" "${launcher:-pinrun}" --dry-run --json --topology "${ON:-$TWO_BY_SIX}" "$@"
}

# gives FIELD EXPECTED ARGUMENT...: the ranks' values of the field, parted by spaces.
gives() {
    plan "${@:3}" || return
    same "$(jq -r "[.ranks[].$1] | join(\" \")" out)" "$2" || fail "for: ${*:3}"
}

hosts_are() {
    gives host "$@"
}

cpus_are() {
    gives cpus "$@"
}

# refused PATTERN ARGUMENT...
refused() {
    STATUS=125 plan "${@:2}" && one_message err "$1" && has_lines 1 err && empty out
}

# write FILE LINE...
write() {
    printf '%s\n' "${@:2}" >"$1"
}

# behind_is LAUNCHER: makes it the next on PATH after Pin's links.
behind_is() {
    mkdir -p behind
    ln -sf "$(command -v "$1")" behind/mpiexec
    PATH=$BUILD/compat:$WORK/behind:$PATH
}
