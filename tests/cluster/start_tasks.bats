#!/usr/bin/env bats
# pinrun inside a job of LSF or Flux, whose commands pretend_tasks stands in for.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest
# shellcheck disable=SC2030,SC2031 # a test changes a variable for itself

load helpers

# stand_in COMMAND: in the folder bin. The ssh there logs its calls too.
stand_in() {
    mkdir bin
    ln -s "$ROOT/tests/cluster/pretend_tasks" "bin/$1"
    printf '#!/bin/sh\necho ssh >>%s\nexec /usr/bin/ssh "$@"\n' "$WORK/calls" |
        install -D /dev/stdin logged/ssh
    export CALLS=$WORK/calls PATH=$WORK/logged:$PATH
}

in_lsf_job() {
    stand_in blaunch
    export LSB_JOBID=7 LSB_MCPU_HOSTS=$1 LSF_BINDIR=$WORK/bin
}

in_flux_instance() {
    stand_in flux
    touch socket
    export FLUX_URI=local://$WORK/socket RESOURCES=$WORK/R PATH=$WORK/bin:$PATH
    cat >R <<'END'
{"version":1,"execution":{"R_lite":[{"rank":"0,3","children":{"core":"0-1"}},{"rank":"1-2","children":{"core":"5","gpu":"0"}}],"nslots":4,"starttime":1798896715.44,"expiration":0.0,"nodelist":["n[1-3]","n4"]}}
END
}

@test "LSF: one blaunch starts an MPI job's agents, and killing pinrun leaves nothing" {
    in_lsf_job 'n1 1 n2.cluster.test 2 n3 1 '
    quietly pinrun "$BUILD/tests/mpi/openmpi4/probe"
    has_lines 4 out
    says calls '^blaunch -n -no-shell -z n2.cluster.test n3 /bin/sh$'
    has_lines 1 calls
    start job pinrun "${HOLD[@]}"
    running job 4
    same "$(hosts_of job.out)" 'n1 n2 n2 n3'
    kill -KILL "${pid[job]}"
    clear_on n1 n2 n3
}

@test "LSF: ranks elsewhere do not get the first host's GPUs or CPU list" {
    in_lsf_job 'n1 1 n2 1'
    CUDA_VISIBLE_DEVICES=3 LSB_BIND_CPU_LIST=4 quietly pinrun \
        sh -c 'echo $(hostname) $LSB_JOBID $CUDA_VISIBLE_DEVICES $LSB_BIND_CPU_LIST'
    same "$(sort out)" $'n1 7 3 4\nn2 7'
}

@test "LSF: ssh serves a host outside the job, and a job whose blaunch is missing or fails" {
    in_lsf_job 'n1 1 n2 1'
    quietly pinrun -hosts n3 -n 1 true
    LSF_BINDIR=/nowhere quietly pinrun true
    same "$(<calls)" $'ssh\nssh'
    quietly pinrun -hosts n2.cluster.test -n 1 hostname
    same "$(<out) $(tail -n 2 calls | cut -d' ' -f1 | xargs)" 'n2 blaunch ssh'
    install /bin/false logged/ssh
    exits 125 pinrun -hosts n2.cluster.test -n 1 true
    one_message err 'LSF was not used.*Bad host name'
}

@test "Flux: ranks fill the instance's cores, started by one flux exec, with their host's GPUs" {
    in_flux_instance
    CUDA_VISIBLE_DEVICES=0 SLURM_JOB_ID=9 SLURM_JOB_NODELIST='n[1-9]' quietly pinrun \
        sh -c 'echo $PIN_RANK $(hostname) $CUDA_VISIBLE_DEVICES ${FLUX_URI##*/}'
    same "$(hosts_of out)" 'n1 n1 n2 n3 n4 n4'
    says out 'n1 0 socket' 'n3 2 broker-2'
    same "$(<calls)" $'flux kvs get resource.R\nflux exec --noinput --dir=/ --rank=1-3 /bin/sh'
    quietly pinrun -hosts n4,n2 -ppn 1 "$BUILD/tests/mpi/openmpi4/probe"
    has_lines 2 out
    says calls rank=1,3
    clear_on n1 n2 n4
}

@test "Flux: a task of flux run, another's instance and one that has ended are no allocation" {
    in_flux_instance
    FLUX_JOB_ID=f2Z41Noq quietly pinrun -n 3 hostname
    same "$(uniq out)" n1
    FLUX_URI=local:///gone LSB_MCPU_HOSTS='n1 1' quietly pinrun hostname
    same "$(<out)" n1
    needs_root
    install -o 54321 /dev/null site
    FLUX_URI=local://$WORK/site quietly pinrun -n 3 hostname
    same "$(uniq out)" n1
    [[ ! -e calls ]]
    : >R
    exits 125 pinrun true
    one_message err 'FLUX_URI: .*names no cores.*unset FLUX_URI'
}
