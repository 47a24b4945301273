#!/usr/bin/env bats
# The options, variables, keys and files that the libraries' own launchers read.
# shellcheck disable=SC2016,SC2154,SC2030,SC2031 # ranks expand their own variables; tests are apart

load helpers
load dialects

setup() {
    pin_setup
    export HOME=$WORK PATH=$BUILD/compat:$PATH
}

other_libraries() {
    [[ ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the other libraries"
    MPI=$PIN_TEST_MPI_ROOT
}

# A help's text, as the options that start its lines or its table's cells.
options_in() {
    sed -E 's/^[| ]*//; s/^"//' | grep -E '^-{1,2}[a-zA-Z]' |
        sed -E 's/"? {2,}.*//; s/" *\|.*//' | grep -oE '(^|[ |/"])-{1,2}[a-zA-Z][a-zA-Z0-9_-]*' |
        tr -d ' |/"' | grep -v -- '-$'
}

# all_known LEAST: of the options on stdin, of which there are at least so many.
all_known() {
    local option
    sed 's/^--/-/' | sort -u >options
    (($(wc -l <options) >= $1)) || fail "too few were found:" "$(cat options)" || return
    while read -r option; do
        pinrun "$option" </dev/null 2>&1 || true
    done <options >answers
    same "$(grep 'unknown option' answers)" ''
}

# all_accounted_for LEAST: pinrun reads each name on stdin, or the manual says why it need not.
all_accounted_for() {
    sed -E 's/^prte_/orte_/; s/^plm_ssh_/plm_rsh_/' | sort -u >names
    (($(wc -l <names) >= $1)) || fail "too few were found:" "$(cat names)" || return
    {
        grep -ohP '"\K\w+(?=")' "$ROOT"/launcher/cli/*.c
        sed -n '/^.Sh IGNORED/,/^.Sh REFUSED/p' "$ROOT/man/pin-switching.7" |
            grep -oP '(Ev|Cm) \K\S+' | sed 's/\*/.*/g'
    } >patterns
    same "$(grep -vxf patterns names)" ''
}

# defaults_are_accepted PREFIX: the file `keys` has lines KEY=VALUE.
defaults_are_accepted() {
    local variables
    mapfile -t variables < <(sed "s/^/$1/" keys)
    quietly env "${variables[@]}" pinrun -n 2 printenv PIN_RANK && same "$(sort out | xargs)" '0 1'
}

@test "every option in the help of Debian's Open MPI and MPICH is known" {
    mpirun.openmpi --allow-run-as-root --help all | options_in | all_known 85
    mpiexec.mpich -help | options_in | all_known 35
}

@test "every option in the help of Open MPI 5, MPICH 5, MVAPICH and Intel MPI is known" {
    other_libraries
    "$MPI/openmpi5/bin/prterun" --help | options_in | all_known 45
    {
        "$MPI/mpich5/bin/mpiexec" -help
        "$MPI/mvapich/bin/mpiexec" -help
        "$MPI/intel/bin/mpiexec.hydra" -help
        strings "$MPI/intel/bin/mpiexec.hydra" | grep -E '^-[a-zA-Z].*: ' | sed 's/:.*//'
    } | options_in | all_known 75
}

@test "every key of Open MPI 4's launcher is accounted for, and may be set to its default" {
    ompi_info --all --parsable |
        grep -E '^mca:(errmgr|ess|filem|grpcomm|hwloc|iof|odls|oob|orte|plm|ras|regx|rmaps|rml|routed|rtc|schizo|state):[^:]*:param:[^:]*:value:' |
        cut -d: -f5,7- | sed 's/:/=/; s/"//g' >keys
    cut -d= -f1 keys | all_accounted_for 200
    defaults_are_accepted OMPI_MCA_
}

@test "every key of Open MPI 5's launcher is accounted for, and may be set to its default" {
    other_libraries
    "$MPI/openmpi5/bin/prte_info" --all | tr -s ' \n' ' ' |
        grep -oP 'MCA [a-z_ ]*: "\K\w+" \(current value: "[^"]*' | sed 's/" .*"/=/' >keys
    cut -d= -f1 keys | all_accounted_for 150
    defaults_are_accepted PRTE_MCA_
}

@test "every variable of the four Hydra launchers is accounted for" {
    other_libraries
    strings "$(realpath "$(command -v mpiexec.mpich)")" "$MPI"/{mpich5,mvapich,intel}/bin/mpiexec.hydra \
        "$MPI"/{mpich5,intel}/bin/hydra_pmi_proxy | grep -xE '(HYDRA|I_MPI|MPIEXEC)(_[A-Z0-9]+)+' |
        all_accounted_for 150
}

@test "a key or variable that Pin cannot honour is refused, unless it is off or another launcher's" {
    refused 'orte_xml_output.*--tag-output' --mca orte_xml_output 1 true
    refused 'max-restarts.*pinctl run' --runtime-options max-restarts=2 true
    refused "'SIGKILL'" --forward-signals USR1,SIGKILL true
    refused 'no batch job' --mca orte_allocation_required 1 true
    I_MPI_JOB_TIMEOUT_SIGNAL=10 refused 'I_MPI_JOB_TIMEOUT_SIGNAL.*timeout -s' true
    I_MPI_BIND_NUMA=0 refused -membind true
    I_MPI_JOB_TIMEOUT_SIGNAL=9 PRTE_MCA_prte_xml_output=false plan true
    PMIX_RANK=0 OMPI_MCA_orte_xml_output=1 plan true
}

@test "--launch-agent stops a job only if it wraps the daemon of another host" {
    plan -H a,b --launch-agent /opt/openmpi/bin/orted true
    plan --launch-agent 'apptainer exec image orted' true
    refused '--exec-agent' -H a,b --launch-agent 'apptainer exec image orted' true
}

@test "each launcher's arguments for ssh reach it" {
    mkdir bin
    # One that gave no reason would be tried again for seconds.
    printf '#!/bin/sh\necho "$*" >ssh.args; echo Connection refused >&2; exit 255\n' |
        install /dev/stdin bin/ssh
    PATH=$WORK/bin:$PATH
    gets_port() {
        rm -f ssh.args
        exits 125 "$@" -hosts elsewhere true && says ssh.args '^-p 12345 .*elsewhere'
    }
    gets_port mpirun -mca plm_rsh_args '-p 12345'
    gets_port mpirun --prtemca plm_ssh_args '-p 12345'
    gets_port mpiexec -bootstrap=ssh -bootstrap-exec-args '-p 12345'
    behind_is mpiexec.mpich
    HYDRA_LAUNCHER_EXTRA_ARGS='-p 12345' gets_port mpiexec
    install -D /dev/null intel/bin/mpiexec.hydra && touch intel/bin/hydra_bstrap_proxy
    behind_is "$WORK/intel/bin/mpiexec.hydra"
    I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS='-p 12345' gets_port mpirun
    behind_is mpirun.openmpi
    mkdir .openmpi
    write .openmpi/mca-params.conf 'plm_rsh_args = -p 12345'
    gets_port mpirun
}

@test "the launcher's keys in Open MPI's files count, but variables beat them" {
    behind_is mpirun.openmpi
    export AS=mpirun
    mkdir .openmpi
    write hosts x y
    printf '\xef\xbb\xbf# mine\r\n\r\nrmaps_base_mapping_policy\t= core\r\norte_default_hostfile=hosts\r\n' \
        >.openmpi/mca-params.conf
    cpus_are '0 1 0 1' -n 4 true
    OMPI_MCA_rmaps_base_mapping_policy=socket cpus_are '0 6 0 6' -n 4 true
    SLURM_JOB_NODELIST=a hosts_are a -n 1 true
    write other 'rmaps_base_mapping_policy = dist:span'
    OMPI_MCA_mca_base_param_files=other cpus_are '0 6' -n 2 true
    one_message err 'warning: ignoring rmaps_base_mapping_policy = dist:span'
    behind_is mpiexec.mpich
    cpus_are '0 6' -n 2 true
}

@test "--tune, -am and mca_base_env_list set variables and MCA keys" {
    write tune '-x A=1 -x B' '--mca orte_tag_output 1'
    B=2 quietly mpirun -n 1 -genvnone --tune tune /usr/bin/printenv A B
    same "$(xargs <out)" '[1,0]<stdout>:1 [1,0]<stdout>:2'
    write first 'btl = self'
    write second 'btl = tcp' 'pml = ob1'
    quietly mpirun -n 1 -am first,second printenv OMPI_MCA_btl OMPI_MCA_pml
    same "$(xargs <out)" 'self ob1'
    quietly mpirun -n 1 -tune cluster.dat printenv I_MPI_TUNING_BIN
    quietly mpirun -n 1 -mca mca_base_env_list 'A=1;B=a b' printenv A B
    same "$(cat out)" $'1\na b'
    cpus_are '0-2' -mca mca_base_env_list_delimiter + -mca mca_base_env_list A=1+OMP_NUM_THREADS=3 true
}

@test "Hydra's file of options serves every launch, but the command line beats it" {
    behind_is mpiexec.mpich
    printf '\xef\xbb\xbf-genv A file\r\n\r\n-genv\tB file\r\n' >.mpiexec.hydra.conf
    quietly mpiexec -genv B typed printenv A B
    same "$(xargs <out)" 'file typed'
    exits 1 mpiexec -noconf printenv A
    write other '-ppn x'
    HYDRA_CONFIG_FILE=other refused 'other:1: -ppn' true
}

@test "Open MPI's exec agent is put before each program" {
    quietly mpirun -n 1 --runtime-options 'exec-agent=env A=1' printenv A : -n 1 printenv A
    same "$(xargs <out)" '1 1'
    quietly mpirun -n 1 -mca orte_fork_agent 'echo before' program
    same "$(cat out)" 'before program'
}

@test "MCA keys and Intel's -cpu-bind place ranks as the options that they stand for" {
    cpus_are '0-1 2-3' -n 2 -mca rmaps_base_cpus_per_proc 2 -mca rmaps_base_bycore 1 true
    hosts_are 'a a b b' -mca orte_default_dash_host a,b --prtemca rmaps_ppr_pattern 1:socket true
    cpus_are '0-2,7 9' -n 2 -cpu-bind list:0-2,7:9 true
    cpus_are '0-2' -cpu-bind 3 true
    export SLURM_JOB_NODELIST=a
    hosts_are a -mca ras ^tm true
    hosts_are "$(uname -n)" -mca ras ^tm,slurm true
    hosts_are "$(uname -n)" -rmk user true
}

@test "--report-pid writes the launcher's process id before the ranks start" {
    start job mpirun -n 1 --report-pid file cat file
    finishes 0 job
    same "$(cat job.out)" "${pid[job]}"
    start job mpirun -n 1 --report-pid + true
    finishes 0 job
    same "$(cat job.err)" "${pid[job]}"
    exits 125 mpirun --report-pid missing/file true
    one_message err 'missing/file: No such file'
}

@test "a launcher that pinrun runs is left its own settings" {
    behind_is mpirun.openmpi
    mkdir .openmpi
    write .openmpi/mca-params.conf 'orte_timestamp_output = 1'
    write .mpiexec.hydra.conf '-l'
    OMPI_MCA_orte_server=file:uri OMPI_MCA_orte_tag_output=1 quietly pinrun --no-wireup echo plain
    same "$(cat out)" plain
}
