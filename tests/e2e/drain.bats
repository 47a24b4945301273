#!/usr/bin/env bats
# Taking cores out of use.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

CPUS=(sh -c 'echo "$PIN_CPUS"')

serve() {
    start daemon pind --system
    eventually says daemon.err serving
}

@test "jobs of every kind, free and status keep off drained cores until they are resumed" {
    quietly pinctl drain 0-7 --reason 'fan failed'
    same "$(pinctl free)" 8-11
    status_is '[.cores[7, 8] | .state, .drained]' '["drained",true,"free",false]'
    status_is '.drains | map([.cpus, .reason])' '[["0-7","fan failed"]]'
    quietly pinctl status
    says out '8 drained' '\[ 7 -\]' '^- +0-7 +[0-9]+s +fan failed$'
    quietly pinrun --bind-to none "${CPUS[@]}"
    same "$(cat out)" 8-11
    quietly pinrun --map-by ppr:1:core --dry-run --json true
    same "$(jq -r '[.ranks[].cpus] | join(" ")' out)" '8 9 10 11'
    hold job 4
    exits 0 pinrun --when-full share -n 3 --exclude-cpus 8 "${CPUS[@]}"
    same "$(sort -n out | xargs)" '9 10 11'
    quietly pinctl resume 0-11
    same "$(pinctl free)" 0-7
    status_is .drains '[]'
}

@test "drains are of whole cores, keep their reasons apart and outlive the daemon" {
    pretend 'core:4 pu:2'
    pinctl drain --reason=old 0,2,4
    pinctl drain 3 --reason $'new\e[2J\377'
    pinctl drain 0
    pinctl resume 5
    kill_daemon
    status_is '.drains | map([.cpus, .reason])' '[["0-1","old"],["2-3","new?[2J?"]]'
}

@test "a running job keeps its drained cores, also for a launch inside it" {
    mkfifo go
    start job pinrun --cpus-per-rank 2 sh -c 'echo up; read -r _ <go; exec pinrun -n 2 "$@"' sh \
        "${CPUS[@]}"
    running job 1
    exits 0 pinctl drain 0-11
    says err 'job .* keeps its cores'
    status_is '.cores[0] | [.state, .drained]' '["claimed",true]'
    echo >go
    finishes 0 job
    same "$(sort job.out | xargs)" '0 1 up'
}

@test "a job that does not fit what is left is told of the drain" {
    pinctl drain 2-11 --reason 'fan failed'
    exits 0 pinrun -n 3 true
    one_message err 'has 2 cores.*drained CPUs 2-11 \(fan failed\)'
    for options in '-n 3 --nooversubscribe' '--cpus-per-rank 3' '--cpu-list 5' '--exclude-cpus 0-1'; do
        # shellcheck disable=SC2086
        exits 125 pinrun $options true
        one_message err 'drained CPUs 2-11 \(fan failed\)'
    done
}

@test "a waiting job fails if a drain leaves too few cores, and runs if a resume frees enough" {
    hold first 1 --cpus-per-rank 4
    queue wide 1 --cpus-per-rank 10
    pinctl drain 8-11 --reason noise
    finishes 125 wide
    says wide.err 'drained CPUs 8-11 \(noise\)'
    queue second 6
    says second.err 'in the way: drained CPUs 8-11 \(noise\), job'
    pinctl resume 10-11
    running second 6
    same "$(cpus_of second | xargs)" '4 5 6 7 10 11'
}

@test "a drain that is wrong or cannot be stored changes nothing" {
    exits 2 pinctl drain
    exits 2 pinctl drain 1 2
    exits 2 pinctl resume 3-1
    no_daemon
    exits 1 pinctl drain 11-12
    says err 'no CPU 12; this node has 0-11'
    exits 1 pinctl drain 1 --reason "$(printf '%0201d' 0)"
    says err '200 bytes'
    mkdir "$PIND_DIR/drains.json.new"
    exits 1 pinctl drain 1
    says err 'nothing has changed'
    same "$(pinctl free)" 0-11
}

@test "a daemon that cannot read its drains does not start, and says what to do" {
    mkdir "$PIND_DIR"
    for record in '{"version":1,"dra' '{"version":2}' '{"version":1,"drains":[{"cpus":"x"}]}'; do
        echo "$record" >"$PIND_DIR/drains.json"
        exits 1 pinctl status
        says err 'drains.json.*remove it'
    done
}

@test "reservations keep off drained cores, but one that stands keeps its own" {
    needs_root
    serve
    pinctl reserve 1.n --user 0 --cpus 0-1
    pinctl drain 1-7 --reason heat
    exits 0 pinctl reserve 1.n --user 0 --cpus 0-1
    says err 'holds the drained CPU 1 \(heat\)'
    same "$(pinctl reserve 2.n --user 0 --cores 3)" 8-10
    exits 1 pinctl reserve 2.n --user 0 --cpus 7
    says err 'drained CPUs 1-7'
    status_is '[.jobs[].cpus]' '["0-1","8-10"]'
    exits 0 pinctl reserve 3.n --user 0 --cores 6
    says err 'has 5 without the drained CPUs 1-7'
    same "$(cat out)" 0,8-11
}

@test "only root changes the system daemon's drains, which outlive a reboot" {
    needs_root
    unshare --mount true || skip "needs a mount namespace"
    chmod 755 .
    install -D -t bin "$BUILD"/bin/{pind,pinctl}
    mkdir lib
    # Each boot has an empty /run.
    boot() {
        start daemon env -u PIND_DIR unshare --mount sh -c \
            'mount -t tmpfs run /run && mount --bind lib /var/lib && exec bin/pind --system'
        eventually says daemon.err serving
        inside=(env -u PIND_DIR nsenter --mount --target "${pid[daemon]}")
    }
    boot
    quietly "${inside[@]}" "$WORK/bin/pinctl" drain 0-9
    for command in 'drain 10' 'resume 0'; do
        # shellcheck disable=SC2086
        exits 1 "${inside[@]}" setpriv --reuid 54321 "$WORK/bin/pinctl" $command
        says err 'only root'
    done
    kill -KILL "${pid[daemon]}"
    finishes 137 daemon
    boot
    same "$("${inside[@]}" "$WORK/bin/pinctl" free)" 10-11
}

@test "a second --hosts is refused, and does not replace the first" {
    exits 2 pinctl drain 1 --hosts n1 --hosts n2
    says err 'give --hosts once'
}
