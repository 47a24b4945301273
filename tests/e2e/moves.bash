# What the tests of moves share.
# shellcheck shell=bash
# shellcheck disable=SC2154 # helpers.bash sets the variables

# work NAME THREADS [PREFIX...]: starts ranks that keep so many threads busy, until `use` says more.
work() {
    use "$1" "$2"
    start "$1" "${@:3}" "$BUILD/tests/programs/threads" "$WORK/$1.threads"
}

# use NAME THREADS
use() {
    echo "$2" >"$1.new" && mv "$1.new" "$1.threads"
}

job_of() {
    echo ".jobs[] | select(any(.ranks[]; .pid == $(pids_of "$1" | head -n 1)))"
}

# now_of NAME...: the CPUs that the jobs hold now, one a line.
now_of() {
    local name
    for name; do
        expand "$(status_of "$(job_of "$name") | .cpus")"
    done | sort -n
}

# holds NAME LIST
holds() {
    same "$(now_of "$1" | xargs)" "$(expand "$2" | xargs)"
}

# wide NAME COUNT: it holds so many CPUs.
wide() {
    same "$(now_of "$1" | grep -c .)" "$2"
}

# apart COUNT NAME...: they hold so many CPUs, none twice, and nobody is marked as sharing.
apart() {
    distinct "$1" "$(now_of "${@:2}" | xargs)" && status_is '[.jobs[] | select(.shared)]' '[]'
}

# moved NAME COUNT
moved() {
    status_is "$(job_of "$1") | .moves" "$2"
}

# masks_of PID: each different mask among the threads of the process and of its children.
masks_of() {
    local process
    for process in "$1" $(pgrep -P "$1"); do
        awk '/^Cpus_allowed_list/ { print $2 }' /proc/"$process"/task/*/status
    done | sort -nu | xargs
}

# masks_are PID "MASK..."
masks_are() {
    same "$(masks_of "$1")" "$2"
}
