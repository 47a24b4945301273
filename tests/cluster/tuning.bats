#!/usr/bin/env bats
# The start-up variables of a job on several hosts.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load helpers
load ../e2e/transports

OPEN_MPI=$BUILD/tests/mpi/openmpi4/probe

# tuning_on HOST,HOST: the start-up variables of a rank on each, and of a dry run; alike ones once.
tuning_on() {
    local rank process hosts
    IFS=, read -ra hosts <<<"$1"
    rm -f stop
    start job pinrun -hosts "$1" -n 2 "$OPEN_MPI" hold
    running job 2
    while read -r rank process; do
        ssh -n "${hosts[rank]}" cat "/proc/$process/environ" | tr '\0' '\n' |
            sed -n 's/^PIN_TUNED=//p' | xargs
    done <job.out >given
    touch stop
    finishes 0 job
    pinrun --dry-run --json -hosts "$1" -n 2 "$OPEN_MPI" |
        jq -r '.tuning | to_entries | map("\(.key)=\(.value)") | join(" ")' >>given
    sort -u given
}

# equip HOST KINDS: its agents find that hardware.
equip() {
    at_login "$1" "[[ \${EQUIPPED-} ]] ||
        EQUIPPED=1 exec $ROOT/tests/e2e/look_alike $2 bash -c \"\$BASH_EXECUTION_STRING\""
}

@test "a kind of hardware on one host keeps every host's library searching for it, and for it only" {
    local psm=OMPI_MCA_mtl=^ofi,psm,psm2
    equip n3 infiniband
    equip n4 omnipath
    tuning_on n1,n2 >plain
    same "$(<plain)" "$psm UCX_MEM_EVENTS=no"
    tuning_on n2,n3 >card
    same "$(<card)" "$psm"
    tuning_on n4,n2 >omnipath
    same "$(<omnipath)" ""
}

@test "between hosts, libraries pick the same transports with and without --no-tuning" {
    ask_for_transports
    for name in openmpi4 ${PIN_TEST_MPI_ROOT:+openmpi5 intel}; do
        local job=(-hosts "n1,n2" -n 2 "$BUILD/tests/mpi/$name/probe" alltoall)
        start plain pinrun --no-tuning "${job[@]}"
        exits 0 pinrun "${job[@]}"
        finishes 0 plain
        says <(transports_in out err) 'Using tcp|provider: tcp'
        same "$(transports_in out err)" "$(transports_in plain.out plain.err)"
    done
}
