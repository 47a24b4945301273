#!/usr/bin/env bats
# Who may pass a waiting job; see pin-queue(7).
# shellcheck disable=SC2154 # helpers.bash sets the variables

load helpers

starts_at_once() {
    pinrun --when-full fail "$@" true
}

is_refused() {
    exits 75 pinrun --when-full fail "$@" true
}

# A later job runs on half of the cores, and is all that the job `wide` waits for.
make_overdue() {
    hold earlier 6
    queue wide 12
    hold later 6
    end earlier
    eventually stored 'any(.overdue > 0)'
}

stored() {
    jq -es "$1" "$PIND_DIR"/claims/*.json
}

@test "a waiter that only later jobs are in the way of is passed no more, also after a restart" {
    make_overdue
    kill_daemon
    queue last 1
    stored 'any(.overdue > 0 and .passes == 1)'
    end later
    running wide 12
    empty last.out
}

@test "32 jobs for each core pass a waiter, and the count survives a restart of the daemon" {
    pretend 'core:2 pu:1'
    hold earlier 1
    queue wide 2
    # As if its first minute were over.
    record=$(grep -L placement "$PIND_DIR"/claims/*.json)
    kill -STOP "$(pgrep -P "${pid[wide]}")"
    eventually starts_at_once
    kill_daemon
    jq -c '.kept_ms = 60000' "$record" >changed
    mv changed "$record"
    kill -CONT "$(pgrep -P "${pid[wide]}")"

    for _ in {2..30}; do
        starts_at_once
    done
    kill_daemon
    for _ in {31..64}; do
        starts_at_once
    done
    is_refused
    end earlier
    running wide 2
}

@test "nothing is kept for a waiter while a stopped job is in its way" {
    make_overdue
    mapfile -t ranks < <(pids_of later)
    kill -STOP "${ranks[@]}"
    eventually starts_at_once -n 6
    kill -CONT "${ranks[@]}"
    eventually is_refused
}

@test "nothing is kept for a waiter while a reservation is in its way, but the next is protected" {
    start daemon pind --system
    eventually says daemon.err serving # or the status would start a daemon of its own
    eventually status_is .daemon.system true
    quietly pinctl reserve 1.n1 --user "$UID" --cpus 0-1
    hold first 5
    hold second 5
    queue wide 12
    end first
    eventually starts_at_once -n 5
    queue next 10
    eventually is_refused
    end second
    running next 10
}

@test "a job whose time limit ends before the waiter could start may use the kept cores" {
    hold limited 6 --timeout 10m
    hold brief 6
    queue wide 12
    end brief
    is_refused
    is_refused --timeout 11m
    is_refused --timeout 5m --kill-after 6m
    starts_at_once --timeout 5m -n 6
    is_refused
}

@test "a time limit gives no kept cores while the holders have none" {
    make_overdue
    is_refused --timeout 1 --kill-after 1
}

@test "a waiter whose processes are stopped keeps its place, and its user's next is protected" {
    hold first 6
    hold second 6
    queue stopped 12
    queue next 12
    queue last 12
    stopped=("${pid[stopped]}" "$(pgrep -P "${pid[stopped]}")")
    kill -STOP "${stopped[@]}"
    eventually in_state T "${stopped[@]}"
    end first
    is_refused
    end second
    running next 12
    kill -CONT "${stopped[@]}"
    eventually status_is '.waiting[0].job' "$(id_of stopped)"
    end next
    running stopped 12
    empty last.out
}

@test "once it has been passed, nothing is kept for a waiter that foreign load is in the way of" {
    hold earlier 2
    start foreign python3 -c 'import fcntl, signal, sys
file = open(sys.argv[1])
fcntl.lockf(file, fcntl.LOCK_SH, 1, 11)
print("locked", flush=True)
signal.pause()' "$PIND_DIR/locks"
    running foreign 1
    queue wide 12 --when-full wait
    starts_at_once -n 2
    end earlier
    eventually starts_at_once -n 11
    end foreign
    running wide 12
}

@test "a waiter for every socket is not overdue while an earlier job has one of them" {
    hold earlier 1 --cpus-per-rank 6
    queue spread 2 --map-by ppr:1:socket
    hold later 1
    starts_at_once -n 5
    stored 'any(.passes == 2) and all(.overdue == 0)'
}

@test "the daemon answers a process that holds cores before its user's earlier requests, but not for ever" {
    daemon=$(status_of .daemon.pid)
    exits 0 /usr/bin/python3 -c '
import json, os, signal, socket, sys
def ask(key, connection=None):
    connection = connection or socket.socket(socket.AF_UNIX)
    connection.connect(os.environ["PIND_DIR"] + "/socket")
    connection.sendall(json.dumps({"version": 1, "verb": "claim", "key": f"{key:016}", "ranks": [0],
        "request": {"groups": [{"ranks": 1, "width": 1}]}}).encode() + b"\n")
    return connection
def hear(connection):
    return json.loads(socket.recv_fds(connection, 4096, 2)[0])
daemon = int(sys.argv[1])
assert "placement" in hear(ask(0))
os.kill(daemon, signal.SIGSTOP)
while ") T " not in open(f"/proc/{daemon}/stat").read(): pass
earlier = socket.socket(socket.AF_UNIX)
if os.fork() == 0:
    ask(99, earlier)
    os._exit(0)
os.wait()
later = [ask(key) for key in range(1, 21)]
os.kill(daemon, signal.SIGCONT)
for connection in [earlier, *later]:
    hear(connection)
print(json.load(open(os.environ["PIND_DIR"] + f"/claims/{99:016}.json"))["ticket"])' "$daemon"
    same "$(cat out)" 18
}
