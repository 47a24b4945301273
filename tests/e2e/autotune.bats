#!/usr/bin/env bats
# pinrun --autotune, on pretend machines.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

@test "--autotune finds the placement that a program is fastest on" {
    # Only the default puts a rank on the second socket.
    quietly pinrun --autotune=4 -n 2 sh -c 'echo dropped; [ "$PIN_CPUS" -lt 6 ] || sleep 0.6'
    says out ' 0,6 +\(the default\)$' ' 0-1 +--map-by core$' '^Fastest: --map-by core$'
    has_lines 4 out
    all_clear
}

@test "--autotune runs the placements in turn, and declares a tie if none is faster" {
    quietly pinrun --autotune=12 -n 2 sh -c '[ "$PIN_RANK" = 0 ] || echo "$PIN_CPUS" >>ran; sleep 0.05'
    says out '^A tie'
    same "$(xargs <ran)" "6$(printf ' 6 1 1 6%.0s' {1..6})"
}

@test "--autotune tries caches and hardware threads, inside one claim of the free cores" {
    pretend 'package:2 numa:1 l3:2 core:2 pu:2'
    hold other 1 --bind-to user:15
    quietly pinrun --autotune=3 -n 2 sh -c '[ -e claims ] || pinctl status --json >claims'
    says out ' 0-1 +--map-by core --bind-to hwthread$' ' 0-3 +--map-by core$' '--map-by l3cache$'
    same "$(jq -c '[.jobs[] | select(.parent == null).cpus]' claims)" '["14-15","0-13"]'
}

@test "--autotune says when there is only one placement, and runs nothing" {
    pretend 'core:2 pu:1'
    quietly pinrun --autotune -n 2 false
    says out 'only one placement'
}

@test "--autotune ends at a failing trial, and refuses a placement that the user gives" {
    exits 3 pinrun --autotune -n 2 sh -c 'exit 3'
    empty out
    says err 'trial on CPUs 0,6 failed'
    exits 125 pinrun --autotune -n 2 --map-by core true
    one_message err -map-by
    all_clear
}

@test "--autotune reports one pid, that of the pinrun that was started" {
    start job pinrun --autotune=3 --report-pid pid true
    finishes 0 job
    same "$(<pid)" "${pid[job]}"
}
