#!/usr/bin/env bats
# The system daemon when its folder is full, read-only, damaged or planted with links.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load system

setup() {
    pin_setup
    needs_root
    share_programs
    inside=()
}

status_of() {
    "${inside[@]}" pinctl status --json | jq -cr "$1"
}

serve() {
    start daemon "${inside[@]}" pind --system
    eventually says daemon.err serving
}

stop() {
    kill -KILL "${pid[daemon]}"
    wait "${pid[daemon]}" 2>/dev/null || true
}

# Makes PIND_DIR a small file system in a mount namespace, where all that Pin runs is `inside`.
mount_folder() {
    unshare --mount true || skip "cannot make a mount namespace"
    mkdir "$PIND_DIR"
    start space unshare --mount sh -c \
        'mount -t tmpfs -o size=64k,nr_inodes=32,mode=755 tmpfs pind && echo && exec sleep 300'
    running space 1
    inside=(nsenter --mount="/proc/${pid[space]}/ns/mnt" --wd="$WORK")
}

# Ana runs on 4 cores, a batch job has 2, and 1 is drained.
populate() {
    serve
    as ana 4 "${inside[@]}" "${ANA[@]}"
    running ana 4
    exits 0 "${inside[@]}" pinctl reserve 1.n --user 54321 --cpus 9-10
    exits 0 "${inside[@]}" pinctl drain 11
}

# Bo gets just the other cores, without a warning.
bo_is_served() {
    quietly "${inside[@]}" "${BO[@]}" pinrun -n 5 printenv PIN_CPUS
    distinct 12 "$(cpus_of ana)" 9-11 "$(<out)"
}

# Jobs run, wait and end as ever. What cannot be stored and must outlive the daemon is refused.
serves_without_storing() {
    bo_is_served
    as bo 5 "${inside[@]}" "${BO[@]}"
    running bo 5
    as late 2 "${inside[@]}" "${ANA[@]}"
    eventually says late.err waiting
    end bo
    running late 2
    distinct 9 "$(cpus_of ana late)" 9-11
    for change in 'reserve 2.n --user 54322 --cores 1' 'reserve 1.n --user 54321 --cores 3' \
        'drain 8' 'resume 11'; do
        # shellcheck disable=SC2086
        exits 1 "${inside[@]}" pinctl $change
        says err "cannot store.*$1"
    done
    status_is '[(.jobs[] | select(.reservation)), .drains[] | .cpus]' '["9-10","11"]'
}

# The next daemon knows the job without a record by its locks.
loses_nothing_in_a_restart() {
    stop
    serve
    status_is '[.jobs[].cpus][1:]' '["9-10"]'
    quietly "${inside[@]}" "${BO[@]}" pinrun -n 3 printenv PIN_CPUS
    distinct 12 "$(cpus_of ana late)" 9-11 "$(<out)"
    end late
    bo_is_served
}

@test "the daemon still serves when its folder has no room for data" {
    mount_folder
    populate
    exits 1 "${inside[@]}" cp /dev/zero "$PIND_DIR/ballast"
    serves_without_storing 'No space'
    loses_nothing_in_a_restart
}

@test "the daemon still serves when its folder has no room for files" {
    mount_folder
    populate
    exits 1 "${inside[@]}" touch "$PIND_DIR"/ballast{1..32}
    serves_without_storing 'No space'
    loses_nothing_in_a_restart
}

@test "the daemon still serves when its folder is read-only" {
    mount_folder
    populate
    eventually status_is '[.jobs[].ranks[].pid > 0] | all' true
    "${inside[@]}" mount -o remount,ro "$PIND_DIR"
    serves_without_storing 'Read-only'
    "${inside[@]}" mount -o remount,rw "$PIND_DIR"
    loses_nothing_in_a_restart
}

@test "the system daemon refuses a folder that is in other use, and leaves it as it is" {
    install -d -m 1777 "$PIND_DIR"
    touch "$PIND_DIR/notes"
    exits 1 pind --system
    says err 'PIND_DIR.*other files.*empty'
    same "$(stat -c %a "$PIND_DIR") $(ls -A "$PIND_DIR")" '1777 notes'
}

@test "without its socket the daemon fails, so that it is restarted" {
    serve
    rm "$PIND_DIR/socket"
    finishes 1 daemon
    says daemon.err 'socket.*deleted'
}

@test "records cut to every length are each logged and passed over" {
    populate
    eventually status_is '[.jobs[].ranks[].pid > 0] | all' true
    stop
    start copies python3 -c 'import os, signal, sys
count = 0
for path in sys.argv[1:]:
    record = open(path).read().rstrip()
    for length in range(len(record)):
        count += 1
        stem = f"{os.path.dirname(path)}/{count:016x}"
        with open(stem + path[-5:], "w") as copy:
            copy.write(record[:length])
        if path.endswith(".json"):
            os.mkfifo(stem + ".fifo")
            os.open(stem + ".fifo", os.O_RDWR)
print(count, flush=True)
signal.pause()' "$PIND_DIR"/claims/*.{json,kept}
    running copies 1
    serve
    same "$(grep -c skipping daemon.err)" "$(<copies.out)"
    status_is '.jobs | length' 2
    bo_is_served
}

@test "a file of drains that is cut to any length is never read as having none" {
    populate
    stop
    record=$(<"$PIND_DIR/drains.json")
    for ((length = 0; length < ${#record}; length++)); do
        echo -n "${record:0:length}" >"$PIND_DIR/drains.json"
        timeout "$PATIENCE" pind --system 2>>refusals || true
    done
    same "$(grep -c 'drains.json.*mend it, or remove it' refusals)" "${#record}"
    printf '\xef\xbb\xbf%s\r\n' "$record" >"$PIND_DIR/drains.json"
    serve
    bo_is_served
}

@test "a job whose record is cut short keeps its cores, and a waiter asks again" {
    populate
    as bo 6 "${BO[@]}" env PIN_WHEN_FULL=wait
    eventually says bo.err waiting
    stop
    truncate --size=100 "$PIND_DIR"/claims/*.json
    serve
    same "$(grep -c 'skipping the claim' daemon.err)" 2
    eventually status_is '[.waiting[].cores]' '[6]'
    end ana
    running bo 6
    lacks bo.err unpinned
}

@test "a reservation whose record is cut short is logged, and can be made again" {
    populate
    stop
    truncate --size=100 "$PIND_DIR"/claims/*.kept
    serve
    says daemon.err "skipping the reservation in claims/.*kept.*repeat 'pinctl reserve'"
    exits 0 pinctl reserve 1.n --user 54321 --cpus 9-10
    bo_is_served
}

# plant [-s] TARGET NAME...: puts a link in the place of each.
plant() {
    local name options=()
    [[ $1 != -s ]] || { options=(-s) && shift; }
    for name in "${@:2}"; do
        rm -rf "$name"
        ln "${options[@]}" "$WORK/$1" "$name"
    done
}

make_victims() {
    mkdir victims victims/folder
    echo precious >victims/file
    victims=$(describe_victims)
}

describe_victims() {
    find victims -printf '%p %m %u %s\n' -type f -exec cat {} \;
}

@test "symbolic links in place of a job's files are not followed, and cost it no core" {
    make_victims
    populate
    eventually status_is '[.jobs[].ranks[].pid > 0] | all' true
    record=$(echo "$PIND_DIR"/claims/*.json)
    for name in "$record" "${record%.json}.fifo"; do
        for link in -s ''; do
            stop
            mv "$name" saved
            cp -p "$record" copy 2>/dev/null || true
            plant $link victims/file "$name"
            serve
            bo_is_served
            stop
            mv saved "$name"
            [[ ! -e copy ]] || mv copy "$record"
            serve
        done
    done
    same "$(describe_victims)" "$victims"
    status_is '.jobs | length' 2
}

@test "symbolic links in place of files that the daemon is about to write are not followed" {
    make_victims
    populate
    record=$(echo "$PIND_DIR"/claims/*.kept)
    for link in -s ''; do
        for suffix in .new ''; do
            plant $link victims/file {"$record","$PIND_DIR/drains.json"}$suffix
            quietly pinctl enter 1.n -- true
            quietly pinctl drain 11 --reason hot
        done
    done
    stop
    serve
    bo_is_served
    same "$(describe_victims)" "$victims"
}

@test "symbolic links in place of the daemon's socket, locks, mark and claims are not followed" {
    make_victims
    for link in '-s victims/file' '-s victims/folder' '-s victims/none' victims/file; do
        rm -rf "$PIND_DIR"
        mkdir "$PIND_DIR"
        # shellcheck disable=SC2086
        plant $link "$PIND_DIR"/{socket,locks,system,claims}
        populate
        stop
        truncate --size=0 "$PIND_DIR"/claims/*.json # so that it takes the locks to keep Bo off
        serve
        bo_is_served
        end ana
        stop
    done
    same "$(describe_victims)" "$victims"
}
