#!/usr/bin/env bats
# Hosts and links that fail: pinrun names the host and the cure, and leaves nothing behind.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

# refused STATUS PATTERN...: a job on n1, n2 and the faulty n3 starts nowhere.
refused() {
    exits "$1" pinrun -hosts n1,n2,n3 -n 3 "${WHERE[@]}"
    says err '^pinrun: .*n3' "${@:2}"
    empty out
    clear_on n1 n2
}

@test "an unknown host is named, and the job starts nowhere" {
    exits 125 pinrun -hosts n1,n2,nowhere -n 3 "${WHERE[@]}"
    says err '^pinrun: .*nowhere' 'resolve|unknown'
    empty out
    clear_on n1 n2
}

@test "a host that refuses the ssh key is named, and the job starts nowhere" {
    rm "$RIG/n3/home/.ssh/authorized_keys"
    refused 125 'permission denied' '^pinrun: .*(key|password)'
}

@test "a host whose sshd always has too many logins under way is named" {
    sshd_with n3 'MaxStartups 1'
    local login
    exec {login}<>/dev/tcp/n3/22
    read -ru "$login" # its greeting
    PIN_CONNECT_TIMEOUT=3 refused 125 'raise its MaxStartups'
    host crash n3
}

@test "a host where nothing listens is tried once, also through a jump host" {
    sshd_with n3 'Port 2222'
    make_logging_shell
    PIN_RSH=$WORK/rsh refused 125 'connection refused' 'start sshd'
    PIN_RSH="$WORK/rsh -J n2:22" exits 125 pinrun -hosts n3 true
    one_message err 'jump host'
    same "$(grep -c n3 logins)" 2
}

@test "a host without Pin is named, and the job starts nowhere" {
    without_pin n3
    refused 125 '^pinrun: .*(install|PATH)'
}

@test "a host with another version of the link is named, and the job starts nowhere" {
    without_pin n3
    printf '#!/bin/sh\necho pin-link 999\nexec cat >/dev/null\n' >"$RIG/n3/home/bin/pinrun"
    chmod +x "$RIG/n3/home/bin/pinrun"
    refused 125 '^pinrun: .*(version|release)'
}

@test "a host whose agent sends garbage is named, and the job starts nowhere" {
    at_login n3 'echo pin-link 3; yes nonsense; exit'
    refused 125 'login script'
}

@test "a host without the working directory is named, and the job starts nowhere" {
    mkdir -p /tmp/project "$RIG/n2/tmp/project"
    cd /tmp/project
    refused 125 '^pinrun: .*/tmp/project'
}

@test "a host without the program, or where it cannot be run, is named" {
    install /bin/sleep /tmp/solver
    install /bin/sleep "$RIG/n2/tmp/solver"
    exits 127 pinrun -hosts n1,n2,n3 -n 3 /tmp/solver 300
    one_message err n3 /tmp/solver
    clear_on n1 n2 n3
    install -m 644 /bin/sleep "$RIG/n3/tmp/solver"
    exits 126 pinrun -hosts n1,n2,n3 -n 3 /tmp/solver 300
    one_message err n3 /tmp/solver
    clear_on n1 n2 n3
}

@test "a host that takes the connection and never answers is named after a timeout" {
    kill -STOP "$(<"$RIG/n3/pid")"
    PIN_CONNECT_TIMEOUT=3 refused 125 PIN_CONNECT_TIMEOUT
}

@test "a host whose login never ends is named after a timeout" {
    at_login n3 'cat >/dev/null; exit'
    PIN_CONNECT_TIMEOUT=3 refused 125 PIN_CONNECT_TIMEOUT
}

@test "a host that is switched off is named, and the job starts nowhere" {
    host crash n3
    PIN_CONNECT_TIMEOUT=3 refused 125
}

@test "a faulty host deep in a tree is named, not the one above it" {
    rm "$RIG/n4/home/.ssh/authorized_keys"
    PIN_FANOUT=1 exits 125 pinrun -hosts n2,n3,n4 -n 3 "${WHERE[@]}"
    one_message err '^pinrun: .*n4'
    clear_on n2 n3
}

@test "a remote shell that does not exist is named" {
    exits 125 pinrun -launcher-exec /no/such/shell -hosts n1,n2 -n 2 true
    one_message err /no/such/shell
    clear_on n1
}

@test "a host name is never read as an option of ssh" {
    echo "-E$WORK/log" >hostfile
    exits 125 pinrun -f hostfile true
    exits 125 pinrun -hosts "n2,-E$WORK/log" -n 2 true
    exits '[12]' pinctl status --hosts "n2,-E$WORK/log"
    [[ ! -e log ]]
}

@test "a link that is cut in mid-run ends the job, and its host is named" {
    hold job 3 -hosts n1,n2,n3
    host hang-up n3
    finishes 125 job
    says job.err '^pinrun: .*n3'
    clear_on n1 n2 n3
}

@test "a link that is cut in the middle of a tree ends the job, and its host is named" {
    PIN_FANOUT=1 hold job 3 -hosts n2,n3,n4
    host hang-up n3
    finishes 125 job
    says job.err '^pinrun: .*n3'
    clear_on n2 n3 n4
}

@test "an agent that is killed in mid-run ends the job, and its host is named" {
    # timeout takes the rank's child out of its process group.
    start job pinrun -hosts n2,n3 -n 2 sh -c 'timeout 300 "$@"; true' - "${HOLD[@]}"
    running job 2
    kill -KILL "$(pgrep --newest --ns "$(<"$RIG/n3/pid")" --nslist pid --exact pinrun)"
    finishes 125 job
    says job.err '^pinrun: .*n3'
    clear_on n2 n3
}

@test "what a remote shell says as it ends is shown" {
    printf '#!/bin/sh\nssh "$@"\necho last words >&2\n' >rsh
    chmod +x rsh
    PIN_RSH=$WORK/rsh hold job 1 -hosts n3
    kill -STOP "${pid[job]}" # so that it finds them together with the end of the link
    host hang-up n3
    eventually count_is 0 --runstates DRS --exact rsh
    kill -CONT "${pid[job]}"
    finishes 125 job
    says job.err '^last words$' '^pinrun: .*n3'
}

@test "a host that dies in mid-run ends the job, and is named" {
    PIN_LINK_TIMEOUT=3 hold job 3 -hosts n1,n2,n3
    host crash n3
    finishes 125 job
    says job.err '^pinrun: .*n3'
    clear_on n1 n2
}

@test "a link that stays silent ends the job at both its ends" {
    PIN_LINK_TIMEOUT=3 hold job 2 -hosts n2,n3
    host unplug n3
    finishes 125 job
    says job.err '^pinrun: .*n3' PIN_LINK_TIMEOUT
    clear_on n2 n3
}

@test "a short stall of the network ends nothing and loses nothing" {
    start job pinrun -hosts n2,n3 -n 2 sh -c \
        'echo ready; until [ -e go ]; do sleep 0.05; done; seq 1000; touch "done$PIN_RANK"'
    running job 2
    host unplug n3
    touch go
    eventually test -e done1
    sleep 3 # the stall
    host plug n3
    finishes 0 job
    has_lines 2002 job.out
    empty job.err
}

@test "a job that is merely quiet is not taken for a dead link" {
    PIN_FANOUT=1 PIN_LINK_TIMEOUT=2 quietly pinrun -hosts n2,n3 -n 2 sleep 5
}

@test "a head that is killed, alone or with its process group, leaves nothing on any host" {
    for whom in '' -; do
        PIN_FANOUT=2 hold job 4 -hosts n1,n2,n3,n4
        kill -KILL -- "$whom${pid[job]}"
        clear_on n1 n2 n3 n4
    done
}

@test "when the host of a stopped job's head is lost, the other hosts' cores come back" {
    PIN_FANOUT=1 PIN_LINK_TIMEOUT=2 start job "$ROOT/tests/cluster/host" run n4 \
        "${STOPPABLE[@]}" pinrun -hosts n2,n3 -n 2 "${HOLD[@]}"
    running job 2
    kill -TSTP "$(pgrep --ns "$(<"$RIG/n4/pid")" --nslist pid --exact pinrun)"
    eventually count_is 2 --runstates T --exact sleep
    host crash n4
    clear_on n2 n3
}

@test "a job goes on when a host's daemon is killed in mid-run" {
    hold job 2 -hosts n2,n3
    kill -KILL "$(pgrep --ns "$(<"$RIG/n3/pid")" --nslist pid --exact pind)"
    eventually status_on n3 '.jobs | length' 1
    end job
    clear_on n2 n3
}
