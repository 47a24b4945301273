#!/usr/bin/env bats
# Replacing the programs under running jobs.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

# Becomes the command that follows, once the programs have been replaced.
LATER=(sh -c 'echo ready; until [ -e replaced ]; do sleep 0.02; done; exec "$@"' sh)
TCP=(--fabric shm:tcp -iface lo)

# Only pinrun and pinctl are on PATH, so pind has to be found beside them.
setup() {
    pin_setup
    mkdir bin links
    install "$BUILD"/bin/{pind,pinctl,pinrun} bin
    ln -s "$WORK"/bin/{pinctl,pinrun} links
    PATH=$WORK/links:${PATH#"$BUILD/bin:"}
    printf '#!/bin/sh\nexec sh -c "$2"\n' >rsh # every host is this one
    chmod +x rsh
    export PIN_RSH=$WORK/rsh UCX_MEM_EVENTS=no
    mpi=$BUILD/tests/mpi/openmpi4
}

# replace NAME FILE: by a new file under the old name, as make install and dpkg do.
replace() {
    install "$2" "bin/$1.new"
    mv "bin/$1.new" "bin/$1"
}

replace_all() {
    for program in pind pinctl pinrun; do
        replace "$program" "$BUILD/bin/$program"
    done
}

# A pinrun that has nothing in common with this one but its greeting.
replace_by_other_link_version() {
    printf '#!/bin/sh\nprintf "\\npin-link 999\\n"; exec cat >/dev/null\n' >other
    replace pinrun other
}

# later NAME RANKS COMMAND...: starts a job whose ranks run LATER.
later() {
    start "$1" "${@:3}"
    running "$1" "$2"
}

is_replaced() {
    [[ $(readlink "/proc/$1/exe") == *' (deleted)' ]]
}

runs_the_new_daemon() {
    same "$(readlink "/proc/$(status_of .daemon.pid)/exe")" "$WORK/bin/pind"
}

@test "over an upgrade jobs keep their cores and waiters their place, under either daemon" {
    hold plain 5
    hold remote 3 -hosts far
    start command pinctl run --cores 3 -- "${HOLD[@]}"
    running command 1
    queue first 6
    queue second 6
    books='[.jobs[], .waiting[] | del(.seconds)]'
    eventually status_is '[.jobs[].ranks[].pid | select(. > 0)] | length' 9
    before=$(status_of "$books")
    daemon=$(status_of .daemon.pid)

    replace_all
    is_replaced "$daemon"
    quietly pinrun printenv PIN_CPUS
    distinct 12 "$(cpus_of plain remote command)" "$(<out)"
    status_is .daemon.pid "$daemon"

    quietly pinctl shutdown
    eventually test -S "$PIND_DIR/socket" # the old waiters start the next
    runs_the_new_daemon
    status_is "$books" "$before"
    empty plain.err
    end plain
    running first 6
    distinct 12 "$(cpus_of first remote command)"
    empty second.out
    one_message first.err waiting
    end first
    running second 6
    one_message second.err waiting
    empty remote.err
    empty command.err
    end second
    end remote
    end command
    all_clear
}

# Installs the programs of the last commit whose daemon moved no job. They are built once.
install_previous() {
    local commit=17c1a54 folder
    folder=${BUILD%/sanitized}/previous/$commit
    git -C "$ROOT" cat-file -e "$commit" || skip "this checkout lacks the commit $commit"
    if [[ ! -e $folder/Makefile ]]; then
        mkdir -p "$folder"
        git -C "$ROOT" archive "$commit" | tar -x -C "$folder"
    fi
    env -u SANITIZE -u WERROR -u MAKEFLAGS make -s -C "$folder" -j "$(nproc)" CFLAGS=-O0 \
        BUILD=build build/bin/{pind,pinctl,pinrun}
    for program in pind pinctl pinrun; do
        replace "$program" "$folder/build/bin/$program"
    done
}

serve() {
    start "$1" bin/pind --system
    eventually test -S "$PIND_DIR/socket"
}

# Who has which CPUs, who waits, and what is drained.
books() {
    status_of '[(.jobs[] | [.job, .reservation, .cpus, [.ranks[] | .pid, .cpus]]),
        .waiting[].job, (.drains[] | [.cpus, .reason])]'
}

# It gets the one free core, a share of the reservation, and a place at the end of the queue.
new_launches_work() {
    quietly pinrun printenv PIN_CPUS
    same "$(<out)" "$1"
    PBS_JOBID=7.n quietly pinrun -n 2 printenv PIN_CPUS
    same "$(expand "$(<out)")" "$(expand "$(status_of '.jobs[] | select(.reservation).cpus')")"
    queue new 4
    status_is '.waiting | length' 3
    end new
    eventually status_is '.waiting | length' 2
}

@test "jobs, waiters, a reservation and a drain of the previous build survive this one" {
    needs_root
    install_previous
    serve old
    quietly pinctl drain 11 --reason fan
    quietly pinctl reserve 7.n --user root --cores 2
    hold plain 5
    hold remote 3 -hosts far
    queue first 5 --cpu-set "$(cpus_of plain | paste -sd,)"
    queue second 5 --cpu-set "$(cpus_of plain | paste -sd,)"
    eventually status_is '[.jobs[] | select(.reservation | not).ranks[].pid | select(. > 0)] | length' 8
    before=$(books) free=$(pinctl free)

    replace_all
    is_replaced "${pid[old]}"
    new_launches_work "$free"
    same "$(books)" "$before"

    quietly pinctl shutdown
    finishes 0 old
    serve new_daemon
    runs_the_new_daemon
    same "$(books)" "$before"
    new_launches_work "$free"

    end plain
    running first 5
    empty second.out
    end first
    running second 5
    distinct 8 "$(cpus_of second remote)"
    empty remote.err
    lacks <(cat first.err second.err) unpinned
}

@test "a job of the previous build is never moved, since its agent would not follow" {
    install_previous
    hold holder 12
    hold old 6 --when-full share
    end holder
    hold stacked 6 --cpu-set "$(cpus_of old | paste -sd,)" --when-full share
    replace_all
    quietly pinctl shutdown
    runs_the_new_daemon
    hold filler 6
    hold new 3 --when-full share
    end filler
    eventually status_is '.jobs[2].shared' false
    same "$(expand "$(status_of '.jobs[0].cpus')")" "$(cpus_of old)"
    status_is '[.jobs[:2][].moves]' '[0,0]'
}

@test "after an upgrade a waiting pinrun starts the new daemon that lies beside it" {
    hold holder 12
    queue waiter 1
    replace_all
    kill_daemon
    end holder
    running waiter 1
    one_message waiter.err waiting
    runs_the_new_daemon
}

@test "after an upgrade a job can start MPI, spawn on any host, and launch inside its ranks" {
    later mpi 2 pinrun -n 2 -iface lo "${LATER[@]}" "$mpi/probe" alltoall
    later spawn 1 pinrun "${TCP[@]}" "${LATER[@]}" "$mpi/dynamic" spawn 1
    later far 1 pinrun "${TCP[@]}" "${LATER[@]}" "$mpi/dynamic" spawn 1 host=far
    later nested 1 pinrun --cpus-per-rank 2 "${LATER[@]}" \
        sh -c 'echo $PIN_CPUS >outer; pinrun -n 2 printenv PIN_CPUS >inner'
    replace_all
    quietly pinctl shutdown
    touch replaced
    for job in mpi spawn far nested; do
        finishes 0 "$job"
        lacks "$job.err" '^pinrun'
    done
    says mpi.out ' 0 wrong'
    says spawn.out '^spawn works' '^child .* cpus=[0-9]'
    says far.out '^spawn works' '^child .* cpus=[0-9]'
    same "$(expand "$(<inner)")" "$(expand "$(<outer)")"
    all_clear
}

@test "after an upgrade a sweep grows and a job spawns on its host, without the new pinrun" {
    hold holder 9
    later spawn 1 pinrun "${TCP[@]}" "${LATER[@]}" "$mpi/dynamic" spawn 1
    start sweep pinrun --sweep 1..4 -n 2 "${HOLD[@]}"
    running sweep 2
    replace_all
    replace_by_other_link_version
    quietly pinctl shutdown
    end holder
    running sweep 8
    distinct 8 "$(cpus_of sweep)"
    empty sweep.err
    end sweep
    touch replaced
    finishes 0 spawn
    says spawn.out '^spawn works'
    lacks spawn.err '^pinrun'
    all_clear
}

@test "a spawn on a host whose pinrun now has another link version is refused, and says why" {
    later far 1 pinrun "${TCP[@]}" "${LATER[@]}" "$mpi/dynamic" spawn 1 host=far
    replace_by_other_link_version
    touch replaced
    finishes 125 far
    one_message far.err 'far: .*version 999'
    all_clear
}

# bats test_tags=alone
@test "a busy pinrun from before an upgrade is still no foreign load" {
    real_machine
    install /bin/sh bin/busy
    mkdir old
    install /bin/sh old/pinrun
    start old taskset -c "${cores[0]}" old/pinrun -c 'echo spins; while :; do :; done'
    running old 1
    rm old/pinrun
    start busy taskset -c "${cores[0]}" bin/busy -c 'while :; do :; done'
    eventually status_is "[.cores[].foreign[].pid | select(. == (${pid[old]}, ${pid[busy]}))]" \
        "[${pid[busy]}]"
}

@test "a daemon of the previous build refuses a claim of memory, and names the cure" {
    install_previous
    hold old 1
    replace_all
    for how in '' '--bind-to none' '--sweep 1..2'; do
        # shellcheck disable=SC2086
        exits 125 pinrun $how --mem-per-rank 1M touch ran
        one_message err "lacks 'memory claims'; run 'pinctl shutdown'"
    done
    [[ ! -e ran ]]
    quietly pinctl shutdown
    quietly pinrun --mem-per-rank 1M true
}

@test "jobs are detached, steered and recorded under a daemon of the previous build" {
    install_previous
    hold old 12
    replace_all
    for name in kept dropped; do
        exits 0 pinrun --detach --name "$name$$" -n 12 sh -c 'echo up; exit 3'
        says err 'keeps no order' 'waits in the queue'
    done
    exits 0 pinctl promote "kept$$"
    quietly pinctl cancel "dropped$$"
    status_is '.waiting | length' 1
    end old
    exits 3 pinctl wait "kept$$"
    quietly pinctl log "kept$$"
    says out '^up'
    quietly pinctl usage --json
    same "$(jq -r .source out)" history
    quietly pinctl history --json
    same "$(jq -c '[.jobs[] | [.cause, .cores]]' out)" '[["failed",12],["cancelled",0]]'
}
