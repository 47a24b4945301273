#!/usr/bin/env bats
# pinrun inside a job of a real Slurm. The users have no ssh keys.
# shellcheck disable=SC2016,SC2154 # jobs expand their own variables; helpers.bash sets the rest

load helpers
load batch
load slurm
load start

@test "Slurm: jobs that only say mpirun share no core, and deleting one leaves nothing" {
    batch_site n2 n3
    slurm_start "$(with_hooks)"
    write_program
    wide=$(submit ana wide 'mpirun ./program' -N2 --ntasks-per-node=8)
    running wide 16
    small=$(submit bo small 'mpirun ./program' -w n3 -n4)
    running small 4
    distinct 8 "$(cpus_on n2 wide.out)"
    distinct 12 "$(cpus_on n3 wide.out small.out)"
    reserved_on n3 "$wide ana 8,$small bo 4"
    same "$(front squeue --noheader --steps="$wide.0" -o '%j %N')" 'pinrun n[2-3]'
    empty wide.err
    front scancel "$wide"
    touch stop
    eventually job_is "$small" COMPLETED
    eventually job_is "$wide" CANCELLED
    nothing_left
}

@test "Slurm: variables that are meant for ranks neither multiply the agent nor garble its link" {
    batch_site n2 n3
    slurm_start
    cp "$BUILD/tests/mpi/openmpi4/probe" .
    head -c 300000 /dev/urandom >bytes
    job=$(submit ana job '
        export SRUN_CPUS_PER_TASK=1 SLURM_LABELIO=1 SLURM_STDINMODE=none SLURM_CPU_BIND=verbose,cores
        export SLURM_HINT=nomultithread SLURM_EXACT=1 SLURM_DISTRIBUTION=arbitrary
        set -e
        mpirun sh -c "echo \$PIN_RANK \$(hostname) \$PIN_CPUS \$SLURM_LABELIO \${OMP_NUM_THREADS-unset}" >where
        pinrun -hosts n3 -n 1 cat <bytes >copy
        mpirun -ppn 1 -n 2 ./probe' -N2 --ntasks-per-node=2 -c3)
    eventually job_is "$job" COMPLETED || fail "$(cat job.err)"
    empty job.err
    same "$(hosts_of where)" 'n2 n2 n3 n3'
    distinct 6 "$(cpus_on n3 where)"
    same "$(cut -d' ' -f4- where | uniq)" '1 unset'
    cmp bytes copy
    same "$(sort job.out)" $'rank 0 of 2\nrank 1 of 2'
}

@test "Slurm: the agent sees all of the job's CPUs where tasks are bound, and a refusal is explained" {
    batch_site n2 n3
    slurm_start TaskPlugin=task/affinity TaskPluginParam=Cores
    job=$(submit ana job '
        export SRUN_CPUS_PER_TASK=1
        mask="grep Cpus_allowed_list /proc/self/status"
        $mask >script
        srun -N1 -n1 -w n3 $mask >task
        pinrun -hosts n3 -n 1 $mask >agent
        pinrun -hosts n4 true 2>outside
        SLURM_JOB_ID=999 pinrun -hosts n3 true' -N2 --exclusive)
    eventually job_is "$job" FAILED
    one_message outside 'n4: .*Permission denied.*ssh-copy-id'
    one_message job.err 'n3: cannot start Pin there .*unset SLURM_JOB_ID'
    [[ $(<task) != "$(<script)" ]] || skip "one task's core is all that this machine has"
    same "$(<agent)" "$(<script)"
}

# on_front NAME COMMAND...: runs it on n4 in a job of ana's on n2 and n3, as after salloc.
on_front() {
    start "$1" "$ROOT/tests/cluster/host" run n4 setpriv --reuid ana --regid "$(id -g ana)" \
        --clear-groups env -u PIND_DIR salloc --quiet -N2 -n4 "${@:2}"
}

@test "Slurm: one step starts all agents, in a tree within SrunPortRange, and no kill leaves a rank" {
    batch_site n2 n3
    slurm_start SrunPortRange=61100-61199
    write_program
    on_front job env PIN_FANOUT=1 sh -c \
        'pinrun ./program 2>first; pinrun ./program >second.out; exec sleep 300'
    running job 4
    same "$(front squeue --noheader --steps -o '%j %N')" 'pinrun n[2-3]'
    same "$(peers_of_pinrun n2) / $(peers_of_pinrun n3)" '10.77.0.3 10.77.0.4 / 10.77.0.2'
    for name in n2 n3; do
        same "$(host run "$name" ss -Htnp state established | grep '"pinrun"' | grep -v ':611[0-9][0-9] ')" ""
    done
    lacks <(ps -eww -o args) '[0-9a-f]{32},'
    same "$(front ss -Hltnp | grep '"pinrun"' | grep -v salloc)" ""

    kill -KILL "$(pgrep --ns "$(<"$RIG/n3/pid")" --nslist pid --newest --full -- '^[^ ]*pinrun --call-back')"
    running second 4
    one_message first 'n3: lost the host'
    eventually count_is 4 --full --exact '/bin/bash [^ ]*program'

    kill -KILL "$(pgrep --ns "$(<"$RIG/n4/pid")" --nslist pid --exact pinrun)"
    eventually count_is 0 --runstates DRST --full --uid ana 'program$|srun|--call-back'
    eventually has_no_step
}

@test "Slurm: ranks on every host have the step's network id, and a host without Pin is named" {
    batch_site n2 n3
    install /dev/stdin network <<'END'
#!/bin/sh
echo "export SLINGSHOT_VNIS=vni$SLURM_STEP_ID"
echo "export SLINGSHOT_SVC_IDS=service-$SLURMD_NODENAME"
END
    slurm_start "TaskProlog=$WORK/network"
    job=$(submit ana job 'mpirun sh -c "echo \$SLINGSHOT_VNIS \$SLINGSHOT_SVC_IDS"' -N2 -n2)
    eventually job_is "$job" COMPLETED
    same "$(sort job.out | xargs)" 'vni0 service-n2 vni0 service-n3'

    host hide n3 "$PREFIX/bin"
    host hide n3 "$BUILD/bin"
    job=$(submit ana job 'mpirun true' -N2 -n2)
    eventually job_is "$job" FAILED
    one_message job.err "n3: Pin is not installed there; put pinrun at $PREFIX/bin/pinrun"
}

# Before 22.05 a step waits for the memory that another holds, as it does here without --overlap.
@test "Slurm: the step holds no memory, and is an external launcher's where Slurm offers that" {
    batch_site n2 n3
    slurm_start SelectTypeParameters=CR_Core_Memory
    mkdir bin
    install /dev/stdin bin/srun <<'END'
#!/bin/bash
echo "$*" >>srun.log
for word; do
    [[ $word == @(--overlap|--external-launcher) ]] || words+=("${word/#--whole/--exact}")
done
exec /usr/bin/srun "${words[@]}"
END
    job=$(submit ana job 'PATH=$PWD/bin:$PATH
        pinrun -hosts n3 -n 1 sh -c "touch first; until test -e second; do sleep 0.1; done" &
        until test -e first; do sleep 0.1; done
        PRTE_MCA_plm_slurm_args=--external-launcher pinrun -hosts n3 -n 1 touch second
        wait' -N2 --ntasks-per-node=2 --mem=1)
    eventually job_is "$job" COMPLETED || fail "$(cat job.err)"
    empty job.err
    same "$(grep -n -o -e --external-launcher srun.log)" 2:--external-launcher
}

@test "Slurm: a task without the step's key is not admitted, and a host that falls silent is named" {
    batch_site n2 n3
    slurm_start
    write_program
    install /dev/stdin -D bin/srun <<'END'
#!/bin/bash
IFS=, read -r addresses port timeout _ rest <<<"$PIN_INVITATION"
PIN_INVITATION=$addresses,$port,$timeout,$(printf %032d 0),$rest exec /usr/bin/srun "$@"
END
    job=$(submit ana job 'PATH=$PWD/bin:$PATH mpirun ./program 2>no-key
        PIN_LINK_TIMEOUT=1.5 mpirun ./program; touch over' -N2 -n2)
    running job 2
    one_message no-key 'n3: cannot connect back to port [0-9]+ of n2 '
    host unplug n3
    eventually test -e over
    one_message job.err 'n3: lost the host: it has stopped answering'
    eventually count_is 0 --runstates DRST --full --uid ana 'program$|--call-back'
}
