# What the tests of the favour share, on the real machine and in the guest.
# shellcheck shell=bash
# shellcheck disable=SC2016,SC2034,SC2154 # inner shells expand their own; the test files use the rest

IN_CGROUP=(sh -c 'echo 0 >"$0/cgroup.procs" && exec "$@"')

serve() {
    start daemon pind --system "$@"
    eventually says daemon.err serving
}

# cgroup_of PID [CONTROLLER]: the folder, in the hierarchy that has the controller.
cgroup_of() {
    local controller=${2:-cpu} path
    if path=$(grep -E "^[0-9]+:([^:]*,)?${controller}[,:]" "/proc/$1/cgroup"); then
        path=/$controller${path#*:*:}
    else
        path=$(sed -n 's/^0:://p' "/proc/$1/cgroup")
    fi
    echo "/sys/fs/cgroup${path%/}"
}

in_cgroup() {
    same "$(cgroup_of "$2")" "$1"
}

favoured() {
    local process
    for process; do
        [[ $(cgroup_of "$process") == */pin-???????????????? ]] || fail "$process is not favoured" || return
    done
}

not_favoured() {
    [[ $(cgroup_of "$1") != */pin-* ]] || fail "$1 is favoured"
}

# weight_of PID: in percent of the usual weight.
weight_of() {
    local cgroup
    cgroup=$(cgroup_of "$1")
    cat "$cgroup/cpu.weight" 2>/dev/null || echo $(($(<"$cgroup/cpu.shares") * 100 / 1024))
}

weighs() {
    (("$(weight_of "$1") $2")) || fail "the weight of $1 is $(weight_of "$1") %, not $2"
}

note_says() {
    status_of '.jobs[].favour_note' >note && says note "$@"
}
