#!/usr/bin/env bats
# What other launchers' options and variables do to the cores, and how bad ones are refused.
# shellcheck disable=SC2154,SC2030,SC2031 # helpers.bash sets the variables; tests are apart

load helpers
load dialects

@test "Intel MPI's and MVAPICH's usual command lines give the expected hosts and CPUs" {
    export AS=mpirun
    cpus_are '0 1 6 7' -genv I_MPI_PIN_DOMAIN auto -np 4 IMB-MPI1
    cpus_are '0-11 0-11 0-11 0-11' -genv I_MPI_PIN_DOMAIN node -np 4 IMB-MPI1
    cpus_are '8-11 8-11 8-11 8-11' --busy 0-7 -genv I_MPI_PIN 0 -np 4 IMB-MPI1
    write nodes a a a a b b b b
    PBS_NODEFILE=nodes hosts_are 'a a b b' \
        -env I_MPI_DEBUG 5 -genv I_MPI_FABRICS shm:ofa -perhost 2 -np 4 ./cfd
    I_MPI_PIN_PROCESSOR_LIST=8-11 cpus_are '8 9 10 11' -np 4 ./cfd
    AS=mpiexec cpus_are '0-11 0-11 0-11 0-11' \
        -perhost 4 -n 4 -env I_MPI_PIN disable taskset -c 4-7 ./cfd
    AS=mpirun_rsh hosts_are 'a b' -np 2 a b osu_bw
}

@test "an option takes one dash or two, a space or =, and any case, and the last one wins" {
    cpus_are '0 1' --np=2 -map-by=CORE true
    cpus_are '0 6' -c 5 -n 2 --map-by core:PE=3 --map-by Socket true
    cpus_are '0' -n 1 true -n 2
    cpus_are '0' -- -n 2
}

@test "cores per rank come from the first of: named CPUs, a count, a binding, OpenMP, Slurm" {
    export SLURM_CPUS_PER_TASK=2
    cpus_are '0-1' true
    export OMP_NUM_THREADS=3,2
    cpus_are '0-2' true
    cpus_are '0-1' -genvnone true
    cpus_are '0' --bind-to core true
    cpus_are '0-5' --bind-to socket true
    cpus_are '0-3' --bind-to socket --cpus-per-rank 4 true
    cpus_are '7' --bind-to user:7 --cpus-per-rank 4 true
    says err 'named'
}

@test "each launcher's spelling of cores per rank is understood" {
    cpus_are '0-1' --map-by slot:pe=2 true
    cpus_are '0-1' -cpus-per-proc 2 true
    cpus_are '0-1' -bind-to core:2 true
    cpus_are '0-1 2-3' -n 2 -map-by core:2 -bind-to core:2 true
    cpus_are '0-1' --map-by ppr:1:node,PE=2 true
    MVP_THREADS_PER_PROCESS=2 cpus_are '0-1' true
    PRTE_MCA_rmaps_default_mapping_policy=:PE=2 cpus_are '0-1' true
}

@test "a guessed number of cores per rank shrinks to fit" {
    OMP_NUM_THREADS=12 cpus_are '0-5 6-11' -n 2 true
}

@test "options beat --mca, -env, -genv and the environment, in that order" {
    export HYDRA_BINDING=user:1
    cpus_are '1' true
    cpus_are '2' -genv HYDRA_BINDING user:2 true
    cpus_are '3' -env HYDRA_BINDING=user:3 -genv HYDRA_BINDING user:2 true
    cpus_are '3' -x HYDRA_BINDING=user:3 -genv HYDRA_BINDING user:2 true
    cpus_are '4' --mca hwloc_base_binding_policy user:4 -env HYDRA_BINDING user:3 true
    cpus_are '5' --bind-to user:5 --mca hwloc_base_binding_policy user:4 true
    HYDRA_BINDING=nonsense cpus_are '2' -genv HYDRA_BINDING user:2 true
}

@test "a variable that turns pinning off beats other variables, but not an option" {
    for off in I_MPI_PIN=off MV2_ENABLE_AFFINITY=0 MVP_ENABLE_AFFINITY=0 HYDRA_BINDING=none \
        OMPI_MCA_hwloc_base_binding_policy=none I_MPI_PIN_DOMAIN=node; do
        cpus_are '0-11' -genv "$off" -env I_MPI_PIN_PROCESSOR_LIST 3 --map-by core true
        cpus_are '0' -genv "$off" --bind-to core true
    done
    I_MPI_PIN=0 cpus_are '0' -genv I_MPI_PIN 1 true
    I_MPI_PIN=0 cpus_are '0-1' --cpus-per-rank 2 true
    cpus_are '0-11 0-11' true : -env I_MPI_PIN 0 true
    says err 'whole job'
}

@test "inside a rank, inherited placement variables are not applied again" {
    export PIN_JOB=outer I_MPI_PIN=0 I_MPI_PIN_PROCESSOR_LIST=9 I_MPI_PERHOST=2
    cpus_are '0' true
    cpus_are '4' -genv I_MPI_PIN_PROCESSOR_LIST 4 true
    OMP_NUM_THREADS=2 cpus_are '0-1' true
}

@test "each launcher's mapping options put ranks on the expected cores" {
    cpus_are '0 1 2' -n 3 -bycore true
    cpus_are '0 6 1' -n 3 -bysocket true
    cpus_are '0 1 6' -n 3 --map-by numa:span --rank-by fill true
    cpus_are '0 1 6 7' -npersocket 2 true
    cpus_are '2 6 3' -n 3 --busy 0-1 --map-by l3cache true
    MV2_CPU_BINDING_POLICY=bunch cpus_are '0 1' -n 2 true
    MV2_CPU_BINDING_POLICY=scatter cpus_are '0 6 1' -n 3 true
    I_MPI_PIN_PROCESSOR_LIST=allcores:map=scatter cpus_are '0 6 1' -n 3 true
    I_MPI_PIN_ORDER=spread cpus_are '0 1 6 7' -n 4 true
}

@test "ranks bound to an object divide its free cores" {
    cpus_are '0-2 6-8 3-5 9-11' -n 4 -bind-to-socket true
    cpus_are '2-5 6-11' -n 2 --busy 0-1 --bind-to numa:overload-allowed true
    MV2_CPU_BINDING_LEVEL=numanode cpus_are '0-5 6-11' -n 2 true
}

@test "hardware threads are counted on request" {
    export ON=$THREADED
    cpus_are '0 12 1' -n 3 --map-by hwthread --bind-to hwthread true
    cpus_are '0,12 1,13' -n 2 --map-by core:hwtcpus:PE=2 true
    cpus_are '0 1 2' -n 3 -bind-to rr true
    I_MPI_PIN_DOMAIN=3:compact cpus_are '0-1,12-13' true
    I_MPI_PIN_DOMAIN=omp OMP_NUM_THREADS=2 cpus_are '0,12' true
    cpus_are '0-2,12-14' -binding 'pin=1;domain=3;cell=core;order=compact' true
    cpus_are '0-23' -binding 'pin=0;domain=core' true
}

@test "named CPUs go to each host's ranks in the order written" {
    export I_MPI_PIN_PROCESSOR_LIST=9,2-3
    cpus_are '9 2 9 2' -H a,b -n 4 true
    cpus_are '9 2 3' true : -env OMP_NUM_THREADS 4 true : true
    cpus_are '9 5 2' true : -env I_MPI_PIN_PROCESSOR_LIST 5 true : true
    cpus_are '9 2 3 9' -n 4 true
    says err warning
    STATUS=75 plan --busy 2 -n 2 true
    unset I_MPI_PIN_PROCESSOR_LIST
    MV2_CPU_MAPPING=0,2-4:1 cpus_are '0,2-4 1' -n 2 true
    I_MPI_PIN_DOMAIN='[f0,0xF]' cpus_are '4-7 0-3' -n 2 true
    cpus_are '7 2' -n 2 -binding map=7,2 true
    refused '99' -bind-to user:99 true
}

@test "--cpu-set and its equivalents limit a job's CPUs, and an exclude list removes some" {
    cpus_are '3 4' -n 2 --cpu-set 3-5 --map-by core true
    cpus_are '5 3' -n 2 --map-by pe-list=5,3:ordered true
    I_MPI_PIN_PROCESSOR_LIST=8-11 I_MPI_PIN_DOMAIN=2 cpus_are '8-9 10-11' -n 2 true
    I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0-1 cpus_are '2 3' -n 2 --map-by core true
}

@test "I_MPI_PIN_DOMAIN=auto divides a batch job's cores, and otherwise gives a rank one" {
    export I_MPI_PIN_DOMAIN=auto
    cpus_are '0 6' -n 2 true
    write nodes a a a a a a a a
    PBS_NODEFILE=nodes cpus_are '0-3 6-9' -n 2 true
    SLURM_JOB_NODELIST=a SLURM_TASKS_PER_NODE=2 SLURM_JOB_CPUS_PER_NODE=6 cpus_are '0-2 6-8' true
}

@test "later segments inherit the first one's placement options, but not its counts" {
    cpus_are '0 1 2' --map-by core true : -n 2 true
    cpus_are '0-1 2' --map-by core --cpus-per-rank 2 true : true
    cpus_are '0-1 2-3' --map-by core -x OMP_NUM_THREADS=2 true : true
    cpus_are '0-1 2' --map-by core -env OMP_NUM_THREADS 2 true : true
}

@test "a dry run keeps to the visible GPUs" {
    recorded_machine epyc-trento-8gpu-shuffled
    export ON=$PIND_TOPOLOGY
    gives 'gpus[]' '4 5 2 3 6 7 0 1' -n 4 -gpus-per-proc 2 true
    ROCR_VISIBLE_DEVICES=6 gives 'gpus[]' '6' --gpus-per-rank 1 true
}

@test "more ranks than cores get a warning, silence or a refusal, as the options say" {
    plan -n 13 true
    one_message err warning
    for option in --oversubscribe --map-by=:OVERSUBSCRIBE -genv=OMPI_MCA_rmaps_base_oversubscribe=1; do
        plan -n 13 "$option" true
        empty err
    done
    refused 13 -n 13 --map-by core:nooversubscribe true
}

@test "a dry run on a full machine exits 75, or shares" {
    STATUS=75 plan --busy 0-10 -n 2 true
    one_message err 'would wait'
    empty out
    plan --busy 0-10 -n 2 --when-full share true
    says out '"cpus":"11"'
    says err share
}

@test "a dry run prints its placement as a table" {
    quietly pinrun --dry-run --topology "$TWO_BY_SIX" -H node1 --cpus-per-rank 6 ./a : ./b
    same "$(cat out)" "$(printf '%s\n' 'RANK  HOST   CPUS  NUMA  PROGRAM' \
        '0     node1  0-5   0     ./a' '1     node1  6     1     ./b')"
}

@test "other launchers' options that mean nothing to Pin are ignored silently" {
    cpus_are '0' --allow-run-as-root -genvall -envall -export -export-all -q -v -verbose --noprefix \
        --display-allocation -print-all-exitcodes -enable-x -disable-x --prefix /x -arch x -rmk x \
        -demux x -topolib x -localhost x -usize 1 true
    empty err
}

@test "unsupported options are refused with what to do instead" {
    refused 'give -n' -soft 1:4 true
    refused 'give -n' -n 0 true
    refused 'tool before the program' -gdb true
    refused 'copy the files' --preload-binary true
    refused '--mca' -tune x true
    refused 'pinctl run' --with-ft ulfm true
    for policy in -bind-to=gpu -bind-to=ib0 -bind-to=pci:1 --map-by=dist -map-by=core:2 -bind-to=socket:2; do
        refused '--cpus-per-rank' "$policy" true
    done
    I_MPI_PIN_PROCESSOR_LIST=allcores:grain=2 refused '--cpus-per-rank' true
}

@test "a misspelt option is refused with the nearest spelling" {
    refused 'did you mean --bind-to\?' --bindto core true
    refused 'did you mean -hostfile\?' -hotsfile x true
    refused 'did you mean --oversubscribe\?' --oversub true
    refused 'did you mean -np 4\?' -np4 true
    refused 'typographic dash' $'\xe2\x80\x93np' 4 true
    refused 'did you mean socket\?' --map-by sokcet true
    refused 'unknown option --frobnicate; --help' --frobnicate true
}

@test "a malformed value of another launcher's option is named" {
    for option in --map-by=ppr:x:socket --map-by=ppr:2 --map-by=core:PE=0 --map-by=core:x --map-by= \
        --bind-to=user: --bind-to=user:1,,2 --bind-to=cpu-list:ordered --rank-by=x --cpu-set=3-1 \
        -membind=nexttouch -membind=bind:x --stdin=x --stdin=5 --fabric=ib -launcher=x --output=x \
        -prepend-pattern=%z -binding=x=1 --timeout=1e3 --dry-run=yes -ppn=-1 --busy=99 -H=; do
        refused "${option%%=*}" "$option" true
    done
    for variable in I_MPI_PIN=maybe I_MPI_PIN_DOMAIN=x 'I_MPI_PIN_DOMAIN=[g]' 'I_MPI_PIN_DOMAIN=[0]' \
        I_MPI_PIN_DOMAIN=2:x I_MPI_PIN_ORDER=x I_MPI_PIN_PROCESSOR_LIST=1-x I_MPI_FABRICS=shm:x \
        MV2_CPU_MAPPING=0:: MV2_CPU_BINDING_POLICY=x PIN_WHEN_FULL=x MPIEXEC_TIMEOUT=x; do
        refused "${variable%%=*}=" -genv "$variable" true
    done
}

@test "a command line that is cut short is refused" {
    refused '-n needs a value' -n
    refused '-genv needs a value' -genv NAME
    refused 'no program' -n 2
    refused 'no program' -n 2 : true
    refused 'no program' true : -n 2
    exits 125 pinrun --json true
    says err --dry-run
}
