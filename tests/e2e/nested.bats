#!/usr/bin/env bats
# Launches inside a rank.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

# outer CORES SCRIPT: a rank of that width runs the script, in which "$@" is HOLD.
outer() {
    touch a.out b.out
    start outer pinrun --cpus-per-rank "$1" sh -c "echo 0 \$\$ \$PIN_CPUS; $2" sh "${HOLD[@]}"
    running outer 1
}

@test "two launches in a rank each get half of its cores, and no others" {
    outer 8 'pinrun -n 4 "$@" >a.out & pinrun -n 4 "$@" >b.out & wait'
    running a 4
    running b 4
    same "$(cpus_of a b)" "$(cpus_of outer)"
    empty outer.err

    parent=$(status_of '.jobs[] | select(.parent == null).job')
    status_is '[.jobs[].parent | values]' "[\"$parent\",\"$parent\"]"
    status_is '[.cores[].jobs | length] | sort' '[0,0,0,0,2,2,2,2,2,2,2,2]'
}

@test "a launch in a rank stays in that rank's domain" {
    quietly pinrun -n 2 --cpus-per-rank 3 \
        sh -c 'echo $PIN_CPUS >outer$PIN_RANK; pinrun -n 3 printenv PIN_CPUS >inner$PIN_RANK'
    same "$(expand "$(cat inner0)")" "$(expand "$(cat outer0)")"
    same "$(expand "$(cat inner1)")" "$(expand "$(cat outer1)")"
}

@test "a launch in a rank never waits for its parent job, even on a full node" {
    quietly pinrun --cpus-per-rank 12 pinrun --cpus-per-rank 6 pinrun -n 6 printenv PIN_SIZE
    same "$(uniq out)" 6
    exits 0 pinrun --cpus-per-rank 2 pinrun -n 3 true
    one_message err '2 cores'
    all_clear
}

@test "a launch in a rank waits for another that holds the parent job's cores" {
    outer 2 'pinrun -n 2 "$@" >a.out &
        until [ -s a.out ]; do sleep 0.02; done
        pinrun -n 2 "$@" >b.out'
    running a 2
    eventually says outer.err wait
    empty b.out
    kill "$(pids_of a | head -n 1)"
    running b 2
    same "$(cpus_of b)" "$(cpus_of outer)"
}

@test "a launch in a rank finds its parent job by ancestry when the environment was cleared" {
    outer 2 'env -i PIND_DIR="$PIND_DIR" PATH="$PATH" pinrun -n 2 "$@" >a.out'
    running a 2
    same "$(cpus_of a)" "$(cpus_of outer)"
}

@test "a launch finds its parent job by a live PIN_JOB, and ignores a stale one" {
    outer 2 'exec sleep 300'
    job=$(status_of '.jobs[0].job')
    PIN_JOB=$job hold inner 2
    same "$(cpus_of inner)" "$(cpus_of outer)"
    end inner
    end outer
    PIN_JOB=$job quietly pinrun -n 12 true
}

@test "ending a job ends the launch inside its rank" {
    outer 4 'pinrun -n 2 "$@" >a.out'
    running a 2
    kill -KILL "${pid[outer]}"
    all_clear
}
