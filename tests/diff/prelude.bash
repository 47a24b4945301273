# What the lines of the table and their ranks may call.

set -o pipefail
ulimit -c 0

# await FILE...: until each exists.
await() {
    local file
    for file; do
        until [[ -e $file ]]; do sleep 0.02; done
    done
}

# await_text PATTERN FILE
await_text() {
    until grep -qs "$1" "$2"; do sleep 0.02; done
}

await_shared_memory() {
    until [[ $(find /dev/shm -maxdepth 1 -type f) ]]; do sleep 0.02; done
}

# start COMMAND...: runs it in the background, in a process group of its own. `wait $!` gives its
# status, without the shell's report of a signal.
start() {
    {
        perl -e 'setpgrp; exec @ARGV' env --default-signal "$@" 2>&3 3>&- &
        echo $! >/run/pid.new && mv /run/pid{.new,}
        wait $!
    } 3>&2 2>/dev/null &
    await /run/pid
}

# send SIGNAL: to the command that was started.
send() {
    kill -s "$1" "$(</run/pid)" 2>/dev/null
}

# send_group SIGNAL: as a terminal does.
send_group() {
    kill -s "$1" -- "-$(</run/pid)"
}

has_ended() {
    ! send 0
}

# relay SIGNAL: sends it to a job of two ranks, which note what they get in got.RANK. Two rounds of
# SIGUSR1 follow, so that a signal that has not arrived by then was not passed on.
relay() {
    local round
    start mpiexec -n 2 catch
    await got.0 got.1
    send "$1"
    for round in 1 2; do
        send USR1
        until has_ended || (($(cat got.? | grep -c USR1) == 2 * round)); do sleep 0.02; done
    done
    touch /run/stop
    wait $!
    local status=$?
    sed -i /USR1/d got.?
    return $status
}

# network: Open MPI takes no loopback interface for other hosts, or between spawned worlds.
network() {
    ip link add eth0 up type veth peer name eth1 && ip link set eth1 up &&
        ip address add 192.0.2.100/24 dev eth0
}

# where OPTION...: prints the host of each rank.
where() {
    network
    # shellcheck disable=SC2016 # for the rank's shell
    mpirun "$@" each 'echo $RANK $HOSTNAME' | sort | cut -d' ' -f2 | paste -sd' '
}

cpus() {
    awk '/^Cpus_allowed_list/ { print $2 }' "/proc/${1-self}/status"
}

# binding: in words that are the same on any machine.
binding() {
    if [[ $(cpus) == "$(cpus 1)" ]]; then
        echo unbound
    elif grep -qxF "$(cpus)" /sys/devices/system/cpu/cpu*/topology/thread_siblings_list; then
        echo core
    else
        cpus
    fi
}

# daemon: starts one that keeps no descriptor. Hydra would wait for its PMI socket to close.
daemon() {
    python3 -Sc 'from subprocess import *
Popen(["sleep", "600"], stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)'
}
