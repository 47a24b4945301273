#!/usr/bin/env bats
# A guessed number of cores follows what the rank uses; one that was asked for never changes.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load moves

team_of() {
    cut -d' ' -f4 "$1.out" | sort -u | xargs
}

@test "idle cores of a guess are lent, and the rank has as many again when it uses them" {
    pretend 'core:4 pu:1'
    OMP_NUM_THREADS=4 work lender 0 pinrun
    running lender 1
    wide lender 4
    hold borrower 2
    says borrower.err waiting
    wide lender 2
    apart 4 lender borrower

    use lender 4
    eventually wide lender 4
    eventually says borrower.err 'now shares'
    use lender 0 # and then lets go of them again
    eventually apart 4 lender borrower
}

@test "a guess that is in use is not lent, nor is a width that was asked for" {
    pretend 'core:6 pu:1'
    OMP_NUM_THREADS=2 work busy 2 pinrun
    work asked 0 pinrun --cpus-per-rank 2
    OMP_NUM_THREADS=2 work idle 0 pinrun
    running busy 1 && running asked 1 && running idle 1
    hold first 1
    wide idle 1
    exits 75 pinrun --when-full fail true
    wide busy 2
    wide asked 2
}

@test "a rank grows into free cores, gives those back first, and grows again" {
    pretend 'core:4 pu:1'
    work grower 3 pinrun --report-bindings
    running grower 1
    eventually wide grower 3
    says grower.err 'moved from cpus [0-9] to [0-9]'
    exits 0 pinrun -n 3 --when-full fail --report-bindings true
    lacks err "cpus $(cpus_of grower)$"
    eventually wide grower 3

    use grower 1
    eventually holds grower "$(cpus_of grower)"
    lacks grower.err 'threads runnable'
}

@test "a rank whose width was asked for does not grow, and is told to ask for more" {
    for way in '--cpus-per-rank 1' '--bind-to core' --no-move; do
        # shellcheck disable=SC2086
        work "${way:2:1}" 4 pinrun $way
    done
    for name in c b n; do
        eventually says "$name.err" 'threads runnable on 1 CPU'
    done
    status_is '[.jobs[].moves]' '[0,0,0]'
}

@test "ranks that all want more even out" {
    pretend 'core:4 pu:1'
    work first 4 pinrun
    running first 1
    eventually wide first 4
    work second 4 pinrun
    running second 1
    eventually wide second 2
    apart 4 first second
}

# The warning needs threads that have had some CPU time.
# bats test_tags=alone
@test "in a batch job that nothing confines, a rank stays within the job's CPUs" {
    hostname >nodes && hostname >>nodes
    PBS_JOBID=1.n PBS_NODEFILE=$WORK/nodes work job 8 "$BUILD/compat/mpirun" -n 1
    eventually says job.err 'threads runnable on 2 CPUs'
    wide job 2
}

@test "under the links, OMP_NUM_THREADS does not keep jobs without threads from running at once" {
    for name in first second third; do
        OMP_NUM_THREADS=4 start $name "$BUILD/compat/mpirun" -np 4 "${HOLD[@]}"
        running $name 4
        lacks $name.err 'wait|shar'
    done
    apart 12 first second third
}

@test "under the links an OpenMP program divides the free cores, and pinrun gives it one" {
    hold other 2
    work linked 0 "$BUILD/compat/mpiexec.hydra" -n 2
    running linked 2
    same "$(cpus_of linked | wc -l)" 10
    empty linked.err
    end linked

    work own 0 pinrun -n 2
    work bound 0 "$BUILD/compat/mpiexec.hydra" -n 2 -bind-to core
    start plain "$BUILD/compat/mpiexec.hydra" -n 2 "${HOLD[@]}"
    running own 2 && running bound 2 && running plain 2
    same "$(cpus_of own bound plain | wc -l)" 6
}

@test "OpenMP programs that start together end up apart and even, and none waits" {
    for name in first second third; do
        work $name 4 "$BUILD/compat/mpiexec.hydra" -n 1
    done
    for name in first second third; do
        running $name 1
        eventually wide $name 4
        lacks $name.err 'wait|shar'
    done
    apart 12 first second third
}

# bats test_tags=alone
@test "an OpenMP program under the links starts a thread for each free CPU" {
    real_machine 2
    work job 0 taskset -c "${cores[0]},${cores[1]}" "$BUILD/compat/mpiexec.hydra" -n 1
    running job 1
    same "$(team_of job)" "$(expand "${cores[0]},${cores[1]}" | wc -l)"
}

# bats test_tags=alone
@test "the threads of a rank that grows get its new cores" {
    real_machine 2
    both=$(taskset -c "${cores[0]},${cores[1]}" sh -c 'grep Cpus_allowed_list /proc/$$/status | cut -f2')
    work job 5 taskset -c "$both" pinrun
    running job 1
    eventually masks_are "$(pids_of job)" "$both"
    start other taskset -c "$both" pinrun "${HOLD[@]}"
    running other 1
    eventually masks_are "$(pids_of job)" "$(cut -d' ' -f3 job.out)"
}

@test "a rank gives up its cores again after a job that was nested in it" {
    pretend 'core:4 pu:1'
    use job 3
    start job pinrun sh -c 'pinrun true; exec "$@"' sh "$BUILD/tests/programs/threads" "$WORK/job.threads"
    running job 1
    eventually wide job 3
    quietly pinrun -n 3 --when-full fail true
}

@test "a restart of the daemon changes no width" {
    pretend 'core:6 pu:1'
    OMP_NUM_THREADS=4 work lender 0 pinrun
    running lender 1
    work grower 2 pinrun
    running grower 1
    eventually wide grower 2
    hold borrower 2 --when-full wait
    eventually wide lender 2
    eventually wide grower 2
    before=$(status_of '[.jobs[] | .cpus, .moves]')
    kill_daemon
    status_is '[.jobs[] | .cpus, .moves]' "$before"
    use grower 1 # its agent has then reported
    eventually wide grower 1
    lacks borrower.err "now shares"
}

# bats test_tags=alone
@test "a rank that OMP_PROC_BIND binds keeps its cores and its binding" {
    real_machine 2
    two=(taskset -c "${cores[0]},${cores[1]}")
    OMP_PROC_BIND=true OMP_PLACES=cores work job 2 "${two[@]}" "$BUILD/compat/mpiexec.hydra" -n 1
    running job 1
    eventually status_is '.jobs[0].seconds > 0' true
    exits 75 "${two[@]}" pinrun --when-full fail true
    masks_are "$(pids_of job)" "${cores[0]} ${cores[1]}"
}
