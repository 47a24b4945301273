#!/usr/bin/env bats
# pinctl doctor on real processes, and the examples of slow jobs. The unit tests have the thresholds.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; the helpers set the rest
# bats file_tags=alone

load helpers
load doctor

teardown() {
    leave_isolation
}

MPI=$BUILD/tests/mpi/openmpi4

@test "the doctor prints one line for a node with well-placed busy jobs" {
    isolate
    rank foreign "$first"
    start own "${INSIDE[@]}" pinrun "${SPIN[@]}"
    running own 1
    quietly "${INSIDE[@]}" pinctl doctor
    has_lines 1 out
    says out 'nothing wrong.*pinctl stacks JOB'
}

@test "the doctor names two jobs on one core, and its advice moves one with all its threads" {
    isolate
    [[ $first == 0* ]] || skip "mpirun takes the first core, which is not allowed here"
    start jobs "${INSIDE[@]}" "$ROOT/examples/stacked" "$MPI/halo" 300
    eventually finds stacked
    finding_is '[.cpus, (.processes[] | .command, .user, .launcher.command)] | join(" ")' \
        "$first halo root mpirun.openmpi halo root mpirun.openmpi"
    mapfile -t ranks < <(jq '.findings[0].processes[].pid' out)
    follow_advice >moves
    has_lines 1 moves
    says moves "^moved pid ${ranks[1]} \(halo, .* from CPUs? $first to CPUs? $second$"
    bound_to "$first" "${ranks[0]}"
    bound_to "$second" "${ranks[1]}"
}

@test "the doctor shows other users' processes on one core, and their names stay plain text" {
    isolate
    ln -s "$(command -v sh)" $'\e[2J"\xff\n'
    SPIN[0]=$'./\e[2J"\xff\n'
    spin one "$first"
    spin two "$first"
    eventually exits 1 "${INSIDE[@]}" "${ANA[@]}" pinctl doctor
    says out '^2 busy threads are pinned' 'pid [0-9]+ \(\?\[2J"\?\?, user root\)' \
        "^  \\$ sudo pinctl repin $(pids_of one) $(pids_of two)$"
}

@test "the doctor tells ranks that poll from ranks that page" {
    isolate
    # A rank that yields would otherwise leave its core to any other load.
    start polls nice -n -20 "${INSIDE[@]}" pinrun -n 2 -x OMPI_MCA_mpi_yield_when_idle=1 \
        "$MPI/waiting" 300
    running polls 1
    eventually finds polling
    finding_is '.processes[] | [.command, .rank]' '["waiting",1]'
    kill -TERM -- "-${pid[polls]}"
    eventually status_is .jobs '[]'
    start pages "${INSIDE[@]}" pinrun --bind-to none /usr/bin/python3 -c \
        'while True: b"x" * (64 << 20)'
    eventually finds paging
    finding_is '.processes[] | [.command, .rank]' '["python3",null]'
}

@test "the doctor names a rank that is flooded with messages, and its growth" {
    # Over TCP, as between hosts.
    exits 137 pinrun -n 2 -x OMPI_MCA_pml=ob1 -x OMPI_MCA_btl=self,tcp -x OMPI_MCA_btl_tcp_if_include=lo \
        --mem-limit 100M "$MPI/flood"
    one_message err 'rank 0 .*--mem-limit of 100 MiB.*growing by'
}

@test "the doctor names a rank that left its claim, and its advice puts it back" {
    isolate
    start job "${INSIDE[@]}" taskset -c "$first" pinrun taskset -c "$second" "${HOLD[@]}"
    running job 1
    finds escaped
    finding_is '.processes[] | [.pid, .rank]' "[$(pids_of job),0]"
    follow_advice
    bound_to "$first" "$(pids_of job)"
}

@test "the doctor names a stopped job, and its advice continues it" {
    hold job 2
    mapfile -t ranks < <(pids_of job)
    kill -STOP "${pid[job]}" "${ranks[@]}"
    eventually in_state T "${pid[job]}" "${ranks[@]}"
    SYSFS_PATH=$WORK finds stopped
    finding_is .cpus "$(status_of '.jobs[0].cpus')"
    follow_advice
    eventually alive "${pid[job]}" "${ranks[@]}"
}

@test "pinctl doctor exits 2 on a wrong command line" {
    exits 2 pinctl doctor now
    exits 2 pinctl doctor --json=yes
}
