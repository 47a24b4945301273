# A real Slurm for one test: n2 and n3 compute, with 2x6 cores each, and n4 is the front end.
# A test file loads helpers, batch and slurm, and its tests begin with batch_site and slurm_start.
# It all ends when teardown() reboots those hosts.
# shellcheck disable=SC2154 # helpers.bash and batch.bash set the variables

# with_hooks: the lines of slurm.conf that pin-batch(7) asks for.
with_hooks() {
    local hook
    for hook in Prolog TaskProlog Epilog; do
        echo "$hook=$HOOKS/slurm/$hook"
    done
    echo PrologFlags=Alloc
}

# slurm_start [LINE...]: the lines are added to slurm.conf, as in slurm_start "$(with_hooks)".
# NODE_HAS is added to the description of each host.
slurm_start() {
    local name
    [[ -x /usr/sbin/slurmctld && -x /usr/sbin/slurmd && -x /usr/sbin/munged ]] ||
        skip "needs the packages in tests/cluster/packages"
    export SLURM_CONF=$WORK/slurm.conf
    slurm_conf "$@" >"$SLURM_CONF"
    (umask 077 && head -c 128 /dev/urandom >munge.key)
    for name in n2 n3 n4; do
        mkdir "$RIG/$name"/{munge,slurmd,slurmctld}
        host run "$name" munged --force --key-file "$WORK/munge.key" \
            --log-file /run/munge/log --seed-file /run/munge/seed &>"$name.munged" 3>&-
    done
    serve n4 slurmctld slurmctld -D
    eventually host run n4 grep -q ':1AA1 0*:0000 0A' /proc/net/tcp # it listens on 6817
    serve n2 slurmd slurmd -D
    serve n3 slurmd slurmd -D
    eventually nodes_are idle || fail "$(tail n?.slurm*)"
}

slurm_conf() {
    cat <<END
ClusterName=rig
SlurmctldHost=n4
StateSaveLocation=/run/slurmctld
SlurmdSpoolDir=/run/slurmd
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
MailProg=/bin/true
KillWait=5
NodeName=n[2-3] Sockets=2 CoresPerSocket=6 ThreadsPerCore=1 ${NODE_HAS-}
PartitionName=all Nodes=ALL Default=YES
END
    printf '%s\n' "$@"
}

# front COMMAND...: runs one of Slurm's commands.
front() {
    host run n4 "$@"
}

nodes_are() {
    same "$(front sinfo --noheader -o %T)" "$1"
}

# submit USER NAME SCRIPT [OPTION...]: prints the job's id. Its output goes to NAME.out and
# NAME.err, and `mpirun` in it is Pin's.
submit() {
    install -m 666 /dev/null "$2.out"
    install -m 666 /dev/null "$2.err"
    front setpriv --reuid "$1" --regid "$(id -g "$1")" --clear-groups \
        env -u PIND_DIR PATH="$PREFIX/libexec/pin/compat:$PATH" \
        sbatch --parsable -o "$2.out" -e "$2.err" --wrap "$3" "${@:4}"
}

# job_is JOB STATE
job_is() {
    same "$(front squeue --noheader --states=all -j "$1" -o %T)" "$2"
}

has_no_step() {
    same "$(front squeue --noheader --steps)" ""
}
