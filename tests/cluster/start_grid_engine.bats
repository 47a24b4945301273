#!/usr/bin/env bats
# pinrun inside a job of a real Grid Engine. The users have no ssh keys.
# shellcheck disable=SC2016,SC2154 # jobs expand their own variables; helpers.bash sets the rest

load helpers
load batch
load grid_engine
load start

# ends_with STATUS NAME
ends_with() {
    eventually test -s "$2.status"
    same "$(<"$2.status")" "$1" || fail "$(cat "$2.err")"
}

# accounted JOB EXPECTED: "TASK FAILED STATUS" for each of its records, sorted and joined by commas.
accounted() {
    same "$(awk -F: -v job="$1" '$6 == job { print $42 == "NONE" ? "script" : "task", $12, $13 }' \
        "$SGE_ROOT/default/common/accounting" | sort | paste -sd,)" "$2"
}

@test "Grid Engine: MPI jobs run on two hosts without ssh, one after another, and are accounted for" {
    batch_site n2 n3
    grid_engine_start
    quietly "$ROOT/tests/cluster/host" run n2 pinctl hook check
    says out '^ok +hooks: Grid Engine needs none'
    cp "$BUILD/tests/mpi/openmpi4/probe" .
    head -c 3000000 /dev/urandom >bytes
    job=$(submit ana job '
        set -e
        mpirun ./probe
        other=$(sed -n "2s/ .*//p" "$PE_HOSTFILE")
        pinrun --mca plm_rsh_agent qrsh -hosts "$other" -n 1 cat <bytes >copy
        mpirun --mca plm rsh sh -c "echo \$PIN_RANK \$(hostname) \$SGE_JOB_SPOOL_DIR" >where' \
        -pe tight 2)
    ends_with 0 job
    empty job.err
    same "$(sort job.out)" $'rank 0 of 2\nrank 1 of 2'
    cmp bytes copy
    says where '^[01] n2 .*/execd/n2/' '^[01] n3 .*/execd/n3/'
    eventually accounted "$job" 'script 0 0,task 0 0,task 0 0,task 0 0'
    nothing_left
}

@test "Grid Engine: jobs share no core, no key is in its spool, and qdel leaves nothing" {
    batch_site n2 n3
    grid_engine_start
    write_program
    wide=$(submit ana wide '
        mpirun sh -c "touch \$OMPI_FILE_LOCATION/segment; setsid sleep 300 & exec ./program"' -pe tight 16)
    submit bo small 'mpirun ./program' -pe tight 8
    running wide 16
    running small 8
    distinct 12 "$(cpus_on n2 wide.out small.out)"
    distinct 12 "$(cpus_on n3 wide.out small.out)"
    cat "$SGE_ROOT"/spool/execd/*/active_jobs/*/*.n?/environment >variables
    says variables '^JOB_NAME=petask'
    lacks variables '[0-9a-f]{32}'
    for name in n2 n3; do
        says <(find "$RIG/$name/shm" -user ana) '/pin-.*/segment$'
    done
    sge qdel "$wide"
    touch stop
    ends_with 0 small
    nothing_left
}

@test "Grid Engine: a daemon that a job has started ends with it, even if nothing kills it" {
    batch_site
    grid_engine_start
    sge qconf -sconf | sed -e '/^#\?global/d; s/^execd_params.*/execd_params ENABLE_ADDGRP_KILL=false/' >global
    sge qconf -Mconf global
    job=$(submit ana job 'mpirun true; pgrep --uid ana --exact pind' -pe tight 2)
    ends_with 0 job
    eventually no_process_of_users
}

@test "Grid Engine: ssh starts the agents without control_slaves, outside the job, or on request" {
    batch_site n2 n3
    grid_engine_start
    # The users' way in, as at a site with host-based logins.
    install -m 644 "$RIG/etc/key" key
    install /dev/stdin ssh <<END
#!/bin/sh
echo "\$@" >>$WORK/logins
exec /usr/bin/ssh -i $WORK/key -l root "\$@"
END
    submit ana loose 'PATH=$PWD:$PATH mpirun hostname' -pe loose 2
    submit ana outside 'PATH=$PWD:$PATH pinrun -hosts n4 -n 1 hostname' -pe tight 2
    submit ana asked 'PATH=$PWD:$PATH mpirun --mca plm_rsh_disable_qrsh 1 hostname' -pe tight 2
    submit bo keyless 'mpirun hostname' -pe loose 2
    ends_with 0 loose
    same "$(sort loose.out loose.err)" $'n2\nn3'
    ends_with 0 outside
    same "$(cat outside.out outside.err)" n4
    ends_with 0 asked
    has_lines 3 logins
    ends_with 125 keyless
    one_message keyless.err 'Permission denied.*Grid Engine was not used.*control_slaves'
}

@test "Grid Engine: with suspend_method SIGTSTP, qmod stops and resumes the ranks of every host" {
    batch_site n2 n3
    grid_engine_start
    sge qconf -mattr queue suspend_method SIGTSTP all.q
    job=$(submit ana job 'mpirun sh -c "echo up; exec sleep 300"' -pe tight 2)
    running job 2
    sge qmod -sj "$job"
    eventually count_is 2 --uid ana --runstates T --exact sleep
    sge qmod -usj "$job"
    eventually count_is 2 --uid ana --runstates S --exact sleep
    sge qdel "$job"
    nothing_left
}

@test "Grid Engine: each warning of qsub -notify reaches a rank once, and leaves it running" {
    batch_site n2 n3
    grid_engine_start
    install /dev/stdin program <<'END'
#!/usr/bin/python3
import signal, socket
awaited = {signal.SIGUSR1, signal.SIGUSR2, signal.SIGURG}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print("up", flush=True)
while True:
    print(socket.gethostname(), signal.sigwait(awaited).name, flush=True)
END
    # The warnings go to the script's shell too, so it gives way to mpirun.
    job=$(submit ana job ':); exec mpirun ./program; (:' -pe tight 2 -notify)
    running job 2
    sge qmod -sj "$job"
    eventually has_lines 4 job.out
    sge qmod -usj "$job"
    sge qdel "$job"
    eventually has_lines 6 job.out
    # This one comes after any second copy, and not from Grid Engine.
    pgrep --uid ana --exact 'mpirun|pinrun' | xargs kill -URG
    eventually says job.out 'n2 SIGURG' 'n3 SIGURG'
    same "$(grep SIG job.out | sort | xargs)" \
        'n2 SIGURG n2 SIGUSR1 n2 SIGUSR2 n3 SIGURG n3 SIGUSR1 n3 SIGUSR2'
    empty job.err
}
