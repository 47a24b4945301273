#!/usr/bin/env bats
# pinctl hook check, on the files that Torque and OpenPBS keep on a host, and on Slurm's settings.
# shellcheck disable=SC2016,SC2154 # scripts expand their own variables; helpers.bash sets the rest

load helpers

HOOKS=$BUILD/hooks

setup() {
    pin_setup
    needs_root
    chmod 755 .
    mkdir -p bin mom_priv/{jobs,hooks}
    # Where users can reach it, as the build tree may not be.
    install -D "$BUILD/bin/pinctl" pin/bin/pinctl
    cp -r "$HOOKS" pin/hooks
    grep -rlF "$BUILD" pin/hooks | xargs sed -i "s|$BUILD|$WORK/pin|"
    HOOKS=$WORK/pin/hooks
    PATH=$WORK/pin/bin:$WORK/bin:$PATH
    export PBS_HOME=$WORK PBS_CONF_FILE=$WORK/pbs.conf
    start pind pind --system
    eventually test -S "$PIND_DIR/socket"
}

# Where a system daemon has just been, a client waits for the next.
teardown() {
    pinctl shutdown || true
    rm -rf "$WORK/pind"
    pin_teardown
}

# script PATH LINE...
script() {
    printf '%s\n' '#!/bin/sh' "${@:2}" | install -D /dev/stdin "$1"
}

# passes SYSTEM
passes() {
    quietly pinctl hook check "$1" && lacks out FAULT && says out 'are in order'
}

# finds SYSTEM CAUSE CURE: that one fault, and no other.
finds() {
    exits 1 pinctl hook check "$1" && says out '^1 fault;' && grep -A1 ^FAULT out >fault &&
        says fault "^FAULT .*$2" "^ +cure: .*$3"
}

torque_site() {
    cp "$HOOKS"/torque/*logue* mom_priv
    echo "\$job_starter $HOOKS/torque/job_starter" >mom_priv/config
    echo "PATH=$WORK/bin" >pbs_environment
    script bin/qstat "echo 'Server: n1'; echo '    query_other_jobs = True'"
}

openpbs_site() {
    printf 'PBS_EXEC=/opt/pbs\r\nPBS_HOME=%s\r\n' "$WORK" >pbs.conf
    cp "$HOOKS/openpbs/pin.py" mom_priv/hooks/cores.PY
    printf '%s\n' hook_name=cores order=101 \
        event=execjob_begin,execjob_end,execjob_launch,execjob_attach,execjob_abort \
        >mom_priv/hooks/cores.HK
    echo 'import pbs' >mom_priv/hooks/pbs_cgroups.PY
    printf '%s\n' hook_name=pbs_cgroups order=100 >mom_priv/hooks/pbs_cgroups.HK
}

# slurm_site [LINE...]: these lines of scontrol's listing win over the right ones.
slurm_site() {
    printf '%s\n' "$@" "Epilog                  = $HOOKS/slurm/Epilog" 'EpilogMsgTime = 2000 usec' \
        'PrologFlags             = Alloc,Contain' "Prolog                  = $WORK/Prolog" \
        'SLURM_VERSION           = 22.05.8' "TaskProlog = $HOOKS/slurm/TaskProlog" >config
    script Prolog "PATH=$WORK/bin" "$HOOKS/slurm/Prolog"
    script bin/scontrol "cat $WORK/config"
    script bin/squeue true
}

@test "hook check passes each batch system as the manual installs it, and finds which is here" {
    torque_site
    quietly env SLURM_CONF= unshare --pid --fork --mount-proc pinctl hook check
    says out '^ok +pind: ' "^ok +Torque: the epilogue.parallel, .* calls $WORK/pin/bin/pinctl"
    openpbs_site
    slurm_site
    SLURM_CONF=config quietly pinctl hook check
    says out '^ok +OpenPBS: hook cores' '^ok +Slurm: the TaskProlog' '^warning pind: .*pretend'
    lacks out Torque
}

@test "hook check needs root, a known batch system, and the system's daemon, which it never starts" {
    torque_site
    exits 2 pinctl hook check lsf
    says err 'torque, openpbs or slurm'
    exits 2 setpriv --reuid 54321 pinctl hook check
    says err sudo
    pinctl shutdown
    rm -r pind
    finds torque 'no system daemon' 'systemctl .*pind'
    no_daemon
    pinctl status >/dev/null
    finds torque "a user's own" 'pind --system'
}

@test "hook check gives the cure for each fault of Torque's hooks" {
    torque_site
    rm mom_priv/epilogue.parallel
    finds torque 'no .*/epilogue.parallel' "cp $HOOKS/torque/epilogue.parallel $WORK/mom_priv"
    sed -n 's/^ *cure: //p' fault | sh
    passes torque
    chmod g+w mom_priv/prologue
    finds torque 'pbs_mom refuses' 'chmod 755'
    sed -n 's/^ *cure: //p' fault | sh
    sed -i 's/$/\r/' mom_priv/epilogue
    finds torque 'DOS line ends' sed
    sed -n 's/^ *cure: //p' fault | sh
    script mom_priv/prologue "# $HOOKS/torque/prologue" "$HOOKS/torque/epilogue"
    finds torque 'prologue does not call' "$HOOKS/torque/prologue"
    script mom_priv/prologue "$WORK/pin/bin/pinctl hook torque begin -- \"\$@\""
    finds torque 'without --pid' "$HOOKS/torque/prologue"
    script mom_priv/prologue '/gone/bin/pinctl hook torque begin --pid $PPID -- "$@"'
    finds torque '/gone/bin/pinctl, which does not exist' 'install Pin'
    torque_site
    sed -i 's/^/#/' mom_priv/config
    finds torque 'no job starter' "job_starter $HOOKS/torque/job_starter"
    torque_site
    chmod 700 pin/hooks
    finds torque 'as their users' "chmod o\+rx $HOOKS,"
    chmod 755 pin/hooks
    script bin/qstat "echo '    operators = root@elsewhere'"
    finds torque 'may not see' query_other_jobs
    script bin/qstat "echo '    operators = ana@n1,root@$HOSTNAME,bo@n1'"
    passes torque
    script bin/qstat 'exit 1'
    finds torque 'qstat .* failed' trqauthd
    echo PATH=/nowhere >pbs_environment
    finds torque 'needs qstat' 'set PATH'
}

@test "hook check gives the cure for each fault of OpenPBS's hook" {
    openpbs_site
    echo enabled=false >>mom_priv/hooks/cores.HK
    finds openpbs disabled 'set hook cores enabled = true'
    openpbs_site
    sed -i s/,execjob_abort// mom_priv/hooks/cores.HK
    finds openpbs execjob_abort 'event \+= execjob_abort'
    openpbs_site
    sed -i /order/d mom_priv/hooks/cores.HK
    finds openpbs pbs_cgroups 'order = 101'
    echo enabled=false >>mom_priv/hooks/pbs_cgroups.HK
    passes openpbs
    sed -i 's|^PINCTL = .*|PINCTL = "/bin/false"|' mom_priv/hooks/cores.PY
    finds openpbs '/bin/false --version. fails' 'install Pin'
    rm mom_priv/hooks/cores.*
    finds openpbs "is Pin's hook" "import $HOOKS/openpbs/pin.py"
}

@test "hook check gives the cure for each fault of Slurm's settings" {
    slurm_site 'TaskProlog = (null)'
    finds slurm 'no TaskProlog' "TaskProlog=$HOOKS/slurm/TaskProlog"
    slurm_site 'PrologFlags = (null)'
    finds slurm 'first step' PrologFlags=Alloc
    slurm_site 'Epilog = /gone'
    finds slurm 'no file /gone' install
    slurm_site "Epilog = $HOOKS/slurm/Prolog"
    finds slurm 'does not call' "$HOOKS/slurm/Epilog"
    slurm_site 'SLURM_VERSION = 21.08.5'
    finds slurm 'too old' 22.05
    slurm_site
    chmod -x Prolog
    finds slurm 'not executable' chmod
    script bin/scontrol 'exit 1'
    finds slurm 'scontrol .* failed' slurmctld
}

@test "hook check follows a site's own scripts to Pin's, and runs none of them" {
    mkfifo log
    script prolog.d/10-site "touch $WORK/ran" "echo begun >$WORK/log" ". $WORK/prolog.d/10-site"
    script prolog.d/50-pin "export PIN='$HOOKS' PATH=$WORK/bin:\$PATH" '"${PIN}/slurm/Prolog" || :'
    script parts "touch $WORK/ran; run-parts $WORK/prolog.d"
    slurm_site "Prolog = $WORK/parts"
    passes slurm
    slurm_site 'Prolog = (null)' 'Prolog[0] = /bin/true' "Prolog[1] = $WORK/prolog.d/*"
    passes slurm
    says out "the Prolog, $WORK/prolog.d/50-pin, calls"
    [[ ! -e ran ]]
    echo "$HOOKS/slurm/Epilog" >functions
    script sourcing ". $WORK/functions"
    slurm_site "Epilog = $WORK/sourcing"
    passes slurm
}

@test "hook check takes neither a log nor a user's file that a hook names for a script" {
    script marker "touch $WORK/ran"
    script scratch/users "$WORK/marker hook slurm end"
    chown 54321 scratch/users
    tail -n 1 scratch/users >log
    script Epilog "rm -f $WORK/scratch/*" "date >>$WORK/log"
    slurm_site "Epilog = $WORK/Epilog"
    finds slurm 'does not call' "$HOOKS/slurm/Epilog"
    [[ ! -e ran ]]
}

@test "hook check names a job without cores and cores without a job, and changes neither" {
    torque_site
    for job in 1 2 3; do
        start "$job" env PBS_JOBID="$job.n1" setpriv --reuid 54321 "${HOLD[@]}"
        running "$job" 1
    done
    touch mom_priv/jobs/{1,2}.n1.JB
    pinctl reserve 1.n1 --user 54321 --cores 2
    pinctl reserve 4.n1 --user 54321 --cores 3
    before=$(status_of '[.daemon.grants, (.jobs[] | .job, .cpus)]')
    finds torque 'job 2.n1 runs without cores' 'journalctl -t pinctl'
    says out '^ok .* 1 running job got cores' '^warning .* job 4.n1 has ended' "pinctl release '4.n1'"
    lacks out 'job 3.n1'
    status_is '[.daemon.grants, (.jobs[] | .job, .cpus)]' "$before"
    is_older() {
        touch mom_priv/prologue && passes torque && says out '^warning .* job 2.n1 .* older than'
    }
    eventually is_older
}
