#!/usr/bin/env bats
# Two users on the real machine, each with a daemon of their own in the default folder.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest
# bats file_tags=alone

load helpers

ANA=54321 BO=54322

# "${AS[@]}" UID COMMAND... runs with $WORK/private as /tmp, and with no system daemon in sight.
AS=(unshare --mount sh -c 'mount --bind private /tmp && cd "$PWD" && mount -t tmpfs none /run &&
    exec setpriv --reuid "$0" --regid "$0" --clear-groups \
        env -u PIND_DIR -u TMPDIR PATH=/tmp/bin:/usr/bin:/bin "$@"')

setup() {
    pin_setup
    needs_root
    unshare --mount true || skip "cannot make a mount namespace"
    real_machine 2
    install -d -m 1777 private "private/${WORK##*/}"
    install -D -t private/bin "$BUILD"/bin/{pinrun,pind,pinctl}
    two_cores=(taskset -c "${cores[0]},${cores[1]}")
}

teardown() {
    if [[ -d private ]]; then
        "${AS[@]}" $ANA pinctl shutdown
        "${AS[@]}" $BO pinctl shutdown
    fi
    pin_teardown
}

# launch NAME UID
launch() {
    start "$1" "${AS[@]}" "$2" "${two_cores[@]}" pinrun "${HOLD[@]}"
}

apart() {
    running ana 1 && running bo 1 &&
        same "$(cpus_of ana bo)" "$(expand "${cores[0]},${cores[1]}")"
}

@test "the idle jobs of two users get different cores, each from the user's own daemon" {
    launch ana $ANA
    running ana 1
    launch bo $BO
    apart
    same "$(stat -c '%u %a' private/pin-$ANA private/pin-$BO | xargs)" "$ANA 700 $BO 700"

    exits 0 "${AS[@]}" $BO pinctl status --json
    same "$(jq '.jobs | length' out)" 1
    same "$(jq -r ".cores[] | select(.cpus == \"$(cut -d' ' -f3 ana.out)\").state" out)" foreign
}

@test "jobs that two users start at once never share a core" {
    for _ in 1 2 3 4 5; do
        launch ana $ANA
        launch bo $BO
        apart
        end ana
        end bo
    done
}

@test "a user's job keeps its core from others while that user's daemon is dead" {
    launch ana $ANA
    running ana 1
    exits 0 "${AS[@]}" $ANA pinctl status --json
    kill -KILL "$(jq .daemon.pid out)"
    launch bo $BO
    apart
}

@test "on a full node users share, with a warning, instead of waiting" {
    start ana "${AS[@]}" $ANA "${two_cores[@]}" pinrun -n 2 "${HOLD[@]}"
    running ana 2
    exits 0 "${AS[@]}" $BO "${two_cores[@]}" pinrun true
    one_message err shar
}

@test "a user whose daemon's folder name was taken gets another, and the same one each time" {
    install -d -o $BO -m 777 private/pin-$ANA
    launch ana $ANA
    running ana 1
    exits 0 "${AS[@]}" $ANA pinctl status --json
    same "$(jq '.jobs | length' out)" 1
    same "$(ls -A private/pin-$ANA)" ""
}
