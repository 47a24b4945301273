#!/usr/bin/env bats
# Which ranks go to which host.
# shellcheck disable=SC2154,SC2030,SC2031 # helpers.bash sets the variables; tests are apart

load helpers
load dialects

@test "a host list's entries are filled in the order written, and then again" {
    hosts_are 'a b a' -H a,b,a true
    hosts_are 'a a b a a b a' -hosts a:2,b -n 7 true
    hosts_are 'a b b' -host a -host=b:2 true
    hosts_are 'a a b' -H a,A,b, true
}

@test "hosts without slots get even blocks of ranks, over all the segments" {
    hosts_are 'a a a b b c c' -H a,b,c -n 7 true
    hosts_are 'a b' -H a,b,c -n 2 true
    hosts_are 'a a b b' -H a,b -n 1 true : -n 3 true
}

@test "ranges in host names keep their padding, and several in one name multiply" {
    hosts_are 'n08 n09 n10 n12 m' -H 'n[08-10,12],m' true
    hosts_are 'r1n1 r1n2 r2n1 r2n2' -H 'r[1-2]n[1-2]' true
    hosts_are 'n9-ib n9-ib n10-ib n10-ib' -H 'n[9-10]-ib:2' true
}

@test "every spelling of ranks per host beats slots" {
    for option in -ppn -npernode -perhost -grr -N; do
        hosts_are 'a a b b a' -H a:8,b,a "$option" 2 -n 5 true
    done
    hosts_are 'a a b b' -H a:8,b --map-by ppr:2:node true
    hosts_are 'a b' -H a:8,b -pernode true
    I_MPI_PERHOST=2 hosts_are 'a a b b' -H a,b true
    I_MPI_PERHOST=2 hosts_are 'a b' -H a,b -ppn 1 true
    I_MPI_PERHOST=1 hosts_are 'a a b b' -H a,b -npersocket 1 true
    hosts_are 'a b b c' -H a,b,c -ppn 1 -n 1 true : -ppn 2 -n 3 true
}

@test "distributing ranks by node skips hosts whose slots are used" {
    for option in --map-by=node --rank-by=NODE -bynode -rr; do
        hosts_are 'a b c b c b a b' -H a,b:3,c:2 "$option" -n 8 true
    done
    hosts_are 'a b a b' -H a,a,b,b -rr true
    hosts_are 'a b a b' -H a,b --rank-by node --map-by ppr:1:socket true
    hosts_are 'a a b b' -H a,b --map-by node --map-by core -n 4 true
}

@test "the seq mapping gives each entry of the host list one rank" {
    hosts_are 'b a b' -H b:4,a,b --map-by seq true
    hosts_are 'a b a b' -H a,b --map-by seq -n 4 true
}

@test "ranks of several cores count against slots that are more than the host's cores hold" {
    write hosts 'a slots=12' 'b slots=12'
    hosts_are 'a a a b b b' -f hosts -np 6 --map-by slot:PE=4 true
    OMP_NUM_THREADS=4 cpus_are '0-3 4-5,10-11 6-9 0-3 4-5,10-11 6-9' -f hosts -np 6 true
    hosts_are 'a a a b b b' -f hosts --map-by slot:PE=4 true
    hosts_are 'a a a b' -f hosts -n 1 --cpus-per-rank 2 true : -n 3 --cpus-per-rank 4 true
    OMP_NUM_THREADS=4 hosts_are 'a a a a b b b b' -f hosts -np 8 true
    hosts_are 'a a b b' -H a:8,b:8 -np 4 --map-by slot:PE=4 true
    hosts_are 'a a' -H a:2,b:2 -np 2 --map-by slot:PE=4 true
}

@test "ranks of several cores that fit the first host contact no other" {
    printf '#!/bin/sh\ntouch contacted\n' | install /dev/stdin shell
    PIN_RSH=$WORK/shell quietly pinrun -H localhost:12,b:12 -n 3 --cpus-per-rank 4 true
    [[ ! -e contacted ]]
    PIN_RSH=$WORK/shell exits 125 pinrun -H localhost:12,b:12 -n 4 --cpus-per-rank 4 true
    [[ -e contacted ]]
}

@test "ranks of several cores count against a batch job's CPUs, however large its hosts are" {
    export ON='package:2 core:24 pu:1' OMP_NUM_THREADS=2
    write nodes a a a a b b b b
    PBS_NODEFILE=nodes hosts_are 'a a b b' -np 4 true
    PBS_NODEFILE=nodes cpus_are '0 1 2 3 0 1 2 3' --map-by core true
    export SLURM_JOB_NODELIST=a,b SLURM_TASKS_PER_NODE='4(x2)'
    SLURM_JOB_CPUS_PER_NODE='4(x2)' hosts_are 'a a b b' -np 4 true
    SLURM_JOB_CPUS_PER_NODE='8(x2)' hosts_are 'a a a a' -np 4 true
}

@test "MPICH's -machine takes a list and Intel's a file, whose lines may name a user" {
    write hosts 'c user=ana'
    hosts_are 'a b' -machine a,b true
    hosts_are 'ana@c' -machine hosts true
}

@test "max_slots limits the ranks on a host" {
    write hosts 'a slots=1 max_slots=2' 'b slots=2' 'unused slots=0'
    hosts_are 'a b b a b b b b' -f hosts -n 8 true
    write hosts 'a max_slots=2' 'b slots=1 max-slots=1'
    hosts_are 'a a b' -f hosts true
    refused 'max_slots.*rank 3' -f hosts -n 4 true
}

@test "a host list selects from a host file" {
    write hosts a:2 b c c c
    hosts_are 'c c c a a' -hostfile hosts -H c,a true
    hosts_are 'a' -hostfile hosts -H a:1 true
    hosts_are 'c b b' -hostfile hosts -H c -n 1 true : -H b -n 2 true
    refused 'host d is not in hosts' -hostfile hosts -H d true
}

@test "the first segment's hosts serve the job unless another has its own" {
    hosts_are 'a b' -H a,b -n 1 true : -n 1 true
    hosts_are 'a a c' -H a -n 2 true : -H c true
    write hosts x y
    hosts_are 'x c y' -f hosts -n 1 true : -H c -f <(echo c) true : -n 1 true
}

@test "variables name a host file, unless the command line names hosts" {
    write hosts a b
    HYDRA_HOST_FILE=hosts hosts_are 'a b' true
    I_MPI_HYDRA_HOST_FILE=hosts PBS_NODEFILE=missing hosts_are 'a b' true
    HYDRA_HOST_FILE=hosts hosts_are 'c' -H c true
}

@test "-nolocal leaves this host out" {
    hosts_are 'b b' -H "localhost,b,$(uname -n)" -nolocal -n 2 true
    refused 'nolocal' --map-by core:nolocal true
}

@test "with no -n, the links in front of Open MPI start a rank a core" {
    export ON='package:1 core:4 pu:2'
    gives rank '0' true
    AS=mpiexec gives rank '0 1 2 3' true
    AS=mpirun gives rank '0 1 2 3' true
    AS=mpirun gives rank '0 1' --map-by slot:PE=2 true
    AS=mpirun gives rank '0 1 2' --exclude-cpus 0 true
    AS=mpirun gives rank '0 1 2 3 4 5 6 7' --use-hwthread-cpus true
    AS=mpirun hosts_are 'a b b b b' -H a:1,b true
    AS=mpirun hosts_are 'a a b' -H a,a,b true
    write nodes a b
    AS=mpirun PBS_NODEFILE=nodes hosts_are 'a b' true
}

@test "each batch system's hosts are used if the command line names none" {
    write nodes a a b
    PBS_NODEFILE=nodes hosts_are 'a a b' true
    PBS_NODEFILE=nodes hosts_are 'c' -H c true
    LSB_MCPU_HOSTS='a 1 b 2 ' hosts_are 'a b b' true
    write pe 'a 2 all.q@a UNDEFINED' 'b 1 all.q@b UNDEFINED'
    PE_HOSTFILE=pe hosts_are 'a a b' true
    PE_HOSTFILE=/dev/null refused 'PE_HOSTFILE: .*names no host' true
    export SLURM_JOB_NODELIST='n[1-2],m' SLURM_TASKS_PER_NODE='1(x2),2'
    hosts_are 'n1 n2 m m' true
    SLURM_STEP_NODELIST=n2 SLURM_TASKS_PER_NODE=1 hosts_are 'n2' true
    SLURM_TASKS_PER_NODE='2(x9)' refused 'SLURM_TASKS_PER_NODE.*3 hosts' true
    PIN_JOB=outer gives rank 0 true
}

@test "mpirun_rsh's hosts stand before the program" {
    AS=mpirun_rsh hosts_are 'a b' -np 2 a b osu_bw
    AS=mpirun_rsh cpus_are '5 4' -ssh -np 2 a a MV2_CPU_MAPPING=5:4 true
    AS=mpirun_rsh hosts_are 'test b' -np 2 test b true
    AS=mpirun_rsh plan -np 1 env no-program
    lacks out '"env"'
    hosts_are 'a b a' -np 3 a b a true
    plan -np 1 env true
    lacks out '"env"'
    plan -np 1 missing-program its-argument
    lacks out missing-program
}

@test "a configuration file has one segment on each line" {
    write job '# all get this' '-genv OMP_NUM_THREADS 2' '' "-n 1 -host a \\" '  true "x y" # master' \
        '-n 2 -host b : true'
    for option in -configfile --app -config; do
        hosts_are 'a b b' "$option" job
    done
    cpus_are '0-1 0-1 2-3' --map-by core -configfile job
    write job '-n 1 true : -n 1 true' '-n 1 true'
    hosts_are 'a b c' -hosts a,b,c -configfile job
}

@test "a rank file gives hosts and cores, in any order" {
    write ranks 'rank 1=+n1 slot=1:2-3' 'RANK 0 = c  slot = 0:* # comment' 'rank 2=c slot=7,9'
    hosts_are 'c b c' -H a,a,b -rf ranks true
    cpus_are '0-5 8-9 7,9' -H a,b --map-by rankfile:file=ranks true
    cpus_are '0-11 0-11 0-11' -H a,b -rf ranks --bind-to none true
    cpus_are '0-5' -H a,b --rankfile ranks -n 1 true
    refused 'rank file ends at rank 2' -H a,b -rf ranks -n 4 true
    write ranks 'rank 0=a slot=1'
    ON=$THREADED cpus_are '1,13' -rf ranks true
    ON=$THREADED cpus_are '1' -rf ranks --mca rmaps_rank_file_physical 1 true
}

@test "host files and their like read the same however an editor saved them" {
    for text in '\xef\xbb\xbfa:2\r\n\r\nb\r\n' '\ta\tslots = 2 \n# c\nb # last' 'a : 2\rb\r' \
        'a SLOTS=2 ifhn=a-ib\nb:1:mlx4_0\n' 'a:mlx4_0\nA\nb\n'; do
        printf '%b' "$text" >hosts
        hosts_are 'a a b' -f hosts true
    done
    printf '\xef\xbb\xbfrank\t0=a\tslot=3\r\n\r\nrank 1=a slot=1' >ranks
    cpus_are '3 1' -rf ranks true
    printf '\xef\xbb\xbf-n\t1 -host a \\\r\n true\r\n\r\n-host b true' >job
    hosts_are 'a b' -configfile job
    printf 'a\xc2\xa0slots=2\n' >hosts
    refused 'hosts:1 .*no-break space' -f hosts true
}

@test "a bad line of a file is named with the file, its number and the cure" {
    for line in 'b:four' 'b:0' 'b 4' 'b,4' 'b slot=4' 'b slots=3 max_slots=2' '-oProxyCommand=x' \
        'b binding=core' 'b[3-1]' 'b[1' '4' 'b:2:3'; do
        write hosts a '' "$line"
        refused 'hosts:3: .*;' -f hosts true
    done
    for line in 'rank 0=a slot=1' 'rank 1=a' 'rank x=a slot=1' 'rank 1=a slot=x' 'rank 1=+n7 slot=1'; do
        write ranks 'rank 0=a slot=0' "$line"
        refused 'ranks:2: .*;' -rf ranks true
    done
    for line in '-n x true' '--bind-too core true' '-n 2' '-n 1 "true' '-configfile job'; do
        write job '-n 1 true' "$line"
        refused 'job:2: ' -configfile job
    done
    write ranks 'rank 1=a slot=0'
    refused 'no line for rank 0' -rf ranks true
}

@test "a host file that is missing, empty or not text is refused" {
    : >nothing
    echo a | iconv -t UTF-16 >wide
    for option in -f -rf; do
        refused 'missing: No such file' "$option" missing true
        refused 'nothing' "$option" nothing true
        refused 'wide.*UTF-8' "$option" wide true
        refused 'Is a directory' "$option" tmp true
    done
    refused 'nothing names no program' -configfile nothing
}

@test "a host name is never an option, nor a control sequence" {
    refused 'not a host name' -H -oProxyCommand=x true
    refused 'not a host name' -H 'a;b' true
    refused 'not a host name' -H $'a\ec' true
    lacks err $'\e'
}

@test "a hundred thousand ranks are planned over a thousand hosts" {
    ON='package:2 core:50 pu:1' plan -H 'n[1-1000]' -n 100000 true
    same "$(jq -c '.ranks[99999] | [.rank, .host, .cpus]' out)" '[99999,"n1000","99"]'
}
