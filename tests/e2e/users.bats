#!/usr/bin/env bats
# Two users on the real machine, each with a daemon of their own in the default folder.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest
# bats file_tags=alone

load helpers
load moves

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

have_a_core_each() {
    running ana 1 && running bo 1 &&
        same "$(cpus_of ana bo)" "$(expand "${cores[0]},${cores[1]}")"
}

@test "the idle jobs of two users get different cores, each from the user's own daemon" {
    launch ana $ANA
    running ana 1
    launch bo $BO
    have_a_core_each
    same "$(stat -c '%u %a' private/pin-$ANA private/pin-$BO | xargs)" "$ANA 700 $BO 700"

    exits 0 "${AS[@]}" $BO pinctl status --json
    same "$(jq '.jobs | length' out)" 1
    same "$(jq -r ".cores[] | select(.cpus == \"$(cut -d' ' -f3 ana.out)\").state" out)" foreign
}

@test "jobs that two users start at once never share a core" {
    for _ in 1 2 3 4 5; do
        launch ana $ANA
        launch bo $BO
        have_a_core_each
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
    have_a_core_each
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

@test "with only locks, pinrun waits for another user's busy cores, and a link shares them" {
    install -D -t private/bin "$BUILD/tests/programs/threads"
    ln -s pinrun private/bin/mpirun
    for width in '-n 2' '--cpus-per-rank 2'; do
        echo 4 >private/busy
        # shellcheck disable=SC2086
        start ana "${AS[@]}" $ANA "${two_cores[@]}" pinrun $width threads /tmp/busy
        eventually says ana.out .
        exits 0 "${AS[@]}" $BO "${two_cores[@]}" mpirun -n 1 true
        says err shares
        launch bo $BO
        eventually says bo.err waiting
        echo 0 >private/busy # a lock on idle cores stalls nobody
        running bo 1
        says bo.err shares
        end ana
        end bo
    done
}

@test "two users' daemons give a GPU to one job, also after /tmp was cleaned" {
    [[ ${PIN_TEST_SHARED-} ]] || skip "PIN_TEST_SHARED does not name the recorded machines"
    "${AS[@]}" $ANA pinctl shutdown
    cp "$PIN_TEST_SHARED/topologies/epyc-trento-8gpu-shuffled.xml" private/node.xml
    take() {
        start "$1" "${AS[@]}" "$2" env PIND_TOPOLOGY=/tmp/node.xml pinrun --gpus-per-rank "$3" \
            sh -c 'echo "$ROCR_VISIBLE_DEVICES"; exec sleep 300'
    }
    take ana $ANA 4 && running ana 1
    take bo $BO 3 && running bo 1
    rm -r "private/pin-$ANA"
    take again $ANA 1 && running again 1
    distinct 8 "$(cat ana.out bo.out again.out)"
    take late $BO 4
    eventually says late.err 'another user or daemon on GPUs'
    end ana
    running late 1
    same "$(cat late.out)" "$(cat ana.out)"
}

@test "a rank gives the cores that it has grown into to a job of another user's daemon" {
    install -D -t private/bin "$BUILD/tests/programs/threads"
    echo 5 >private/many && echo 1 >private/one
    start ana "${AS[@]}" $ANA "${two_cores[@]}" pinrun --report-bindings threads /tmp/many
    eventually says ana.err 'moved from'
    start bo "${AS[@]}" $BO "${two_cores[@]}" pinrun --when-full fail threads /tmp/one
    have_a_core_each
    eventually masks_are "$(pids_of ana)" "$(cut -d' ' -f3 ana.out)"
    lacks bo.err shar
}
