#!/usr/bin/env bats
# pinctl repin on real processes. The unit tests have the choice of cores.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; the helpers set the rest
# bats file_tags=alone

load helpers
load doctor

teardown() {
    leave_isolation
}

@test "repin moves processes of no launcher only when they are named" {
    isolate
    spin old "$first"
    spin new "$first"
    old=$(pids_of old)
    repin 0
    says out '^nothing moved'
    says err 'no MPI launcher'
    repin 0 "$old"
    bound_to "$second" "$old"
    bound_to "$first" "$(pids_of new)"
}

@test "a user's repin moves only that user's ranks" {
    isolate
    rank hers "$first" "${ANA[@]}"
    rank roots "$first"
    exits 1 "${INSIDE[@]}" "${ANA[@]}" pinctl repin "$(pids_of roots)"
    says err 'belongs to root'
    repin 0 --dry-run
    says out "^would move pid $(pids_of roots) "
    quietly "${INSIDE[@]}" "${ANA[@]}" pinctl repin
    bound_to "$second" "$(pids_of hers)"
    bound_to "$first" "$(pids_of roots)"
}

@test "repin leaves Pin's own rank, and moves that of a launcher that is named" {
    isolate
    rank foreign "$first"
    ln -s pinrun bin/mpirun
    start own "${INSIDE[@]}" taskset -c "$first" mpirun -n 1 "${SPIN[@]}"
    running own 1
    repin 1 "$(pids_of own)"
    says err 'keep the cores of their claim'
    repin 0 "$("${INSIDE[@]}" ps -o ppid= "$(pids_of foreign)" | xargs)"
    bound_to "$first" "$(pids_of own)"
    bound_to "$second" "$(pids_of foreign)"
}

@test "repin moves nothing to a core that is reserved or kept for a waiter" {
    isolate
    rank old "$first"
    rank new "$first"
    exits 0 pinctl reserve 1.n1 --user 54321 --cpus "$second"
    repin 1 --dry-run
    says out '^nothing would move'

    # This core looks free, so only the daemon's refusal of the claim protects it.
    start waiter "${INSIDE[@]}" pinrun -n 2 --when-full wait true
    eventually says waiter.err wait
    exits 0 pinctl release 1.n1
    same "$(pinctl free)" "$second"
    start watch "${INSIDE[@]}" pinctl repin --watch
    eventually says watch.err 'too few .* free'
    bound_to "$first" "$(pids_of new)"
}

@test "repin spreads a batch job's ranks over its reservation, where a launch avoids them" {
    isolate
    exits 0 pinctl reserve 1.n1 --user 54321 --cpus "$first,$second"
    local in_job=("${ANA[@]}" pinctl enter 1.n1 --)
    rank old "$first" "${in_job[@]}"
    rank new "$first" "${in_job[@]}"
    repin 0
    bound_to "$second" "$(pids_of new)"
    exits 0 "${INSIDE[@]}" "${in_job[@]}" pinrun true
    one_message err 'shares some with sh \(pid'
    "${INSIDE[@]}" kill -STOP "$(pids_of new)"
    eventually quietly "${INSIDE[@]}" "${in_job[@]}" pinrun printenv PIN_CPUS
    same "$(<out)" "$second"
}

@test "repin --watch moves a later rank, and ends on a signal or with the processes named" {
    isolate
    start watch "${INSIDE[@]}" sh -c 'echo $$ >watch.pid; exec pinctl repin --watch'
    rank old "$first"
    rank new "$first"
    # Nothing here reaps an orphan, so it can still be named when it has ended.
    orphan=$("${INSIDE[@]}" sh -c 'sleep 300 >/dev/null 3>&- & echo $!')
    start named "${INSIDE[@]}" pinctl repin --watch "$orphan"
    "${INSIDE[@]}" kill "$orphan"
    eventually says watch.out "^moved pid $(pids_of new) "
    bound_to "$second" "$(pids_of new)"
    finishes 0 named
    "${INSIDE[@]}" kill "$(<watch.pid)"
    finishes 0 watch
    empty watch.err
}

@test "repin refuses wrong pids, and a pretend machine" {
    for word in 0 12x 99999999999 -5 ''; do
        exits 2 pinctl repin "$word"
    done
    exits 2 pinctl repin $$ --dry-run
    says err 'options come first'
    exits 1 pinctl repin 2147483647
    says err 'no process 2147483647'
    exits 1 pinctl repin $$
    says err pretend
}
