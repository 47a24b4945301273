#!/usr/bin/env bats
# Which cores a job gets.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

SHOW=(sh -c 'echo "$PIN_RANK $PIN_CPUS"')
HYPERTHREADED='package:2 numa:1 l3:1 core:6 pu:2'

cpus_shown() {
    expand "$(cut -d' ' -f2 out)"
}

# widths: how many CPUs each rank showed, by rank.
widths() {
    sort -n out | while read -r _ list; do expand "$list" | wc -l; done | xargs
}

@test "a second job gets other cores, and the status shows both" {
    hold first 4
    hold second 4
    distinct 8 "$(cpus_of first second)"
    status_is '[.jobs[].ranks | length]' '[4,4]'
    same "$(expand "$(status_of '.jobs[].cpus')")" "$(cpus_of first second)"
    empty first.err
    empty second.err
}

@test "jobs of 8 and 4 ranks fill 2x6 cores; a third waits, says for whom, and then runs" {
    hold eight 8
    hold four 4
    distinct 12 "$(cpus_of eight four)"
    queue third 10
    mapfile -t holders < <(status_of '.jobs[].job')
    says third.err "${holders[@]}" when-full
    status_is '[.waiting[].cores]' '[10]'

    end eight
    status_is '[.waiting[].cores]' '[10]'
    empty third.out
    end four
    running third 10
    distinct 10 "$(cpus_of third)"
}

# at_once JOBS RANKS: the jobs wait at a gate, and are let go together.
at_once() {
    mkfifo gate
    exec 8<>gate
    mapfile -t names < <(seq -f job%g "$1")
    for name in "${names[@]}"; do
        start "$name" sh -c 'read -r _ <&8; exec "$@" 8<&-' sh pinrun -n "$2" "${HOLD[@]}"
    done
    no_daemon
    seq "$1" | tr -dc '\n' >&8
    for name in "${names[@]}"; do
        running "$name" "$2"
        empty "$name.err"
    done
    distinct 12 "$(cpus_of "${names[@]}")"
    status_is '.jobs | length' "$1"
}

@test "twelve jobs started at once, with no daemon yet, get twelve cores" {
    at_once 12 1
}

@test "six jobs of two ranks started at once get twelve cores" {
    at_once 6 2
}

@test "ranks are balanced over the NUMA nodes, neighbours side by side" {
    quietly pinrun -n 4 "${SHOW[@]}"
    same "$(sort -n out | awk '{ print int($2 / 6) }' | xargs)" "0 0 1 1"
}

@test "a rank gets every hardware thread of its core" {
    pretend "$HYPERTHREADED"
    quietly pinrun -n 12 "${SHOW[@]}"
    same "$(sort -n out)" "$(seq 0 11 | awk '{ print $1, 2 * $1 "-" 2 * $1 + 1 }')"
}

@test "--cpus-per-rank gives a rank several cores, all in one NUMA node" {
    quietly pinrun -n 2 --cpus-per-rank 4 "${SHOW[@]}"
    same "$(sort -n out)" $'0 0-3\n1 6-9'
}

@test "OMP_NUM_THREADS gives the same cores per rank to any number of ranks" {
    for ranks in 1 2 3; do
        OMP_NUM_THREADS=4 quietly pinrun -n $ranks "${SHOW[@]}"
        same "$(widths)" "$(yes 4 | head -n $ranks | xargs)"
        distinct $((4 * ranks)) "$(cpus_shown)"
    done
}

@test "--cpus-per-rank beats OMP_NUM_THREADS" {
    OMP_NUM_THREADS=4 exits 0 pinrun -n 2 --cpus-per-rank 2 "${SHOW[@]}"
    same "$(widths)" "2 2"
}

@test "each segment has its own program, rank count and cores per rank, in one job" {
    quietly pinrun -np 1 --cpus-per-rank 3 "${SHOW[@]}" : -n 2 --cpus-per-rank 1 "${SHOW[@]}"
    same "$(widths)" "3 1 1"
    distinct 5 "$(cpus_shown)"

    say=(sh -c 'echo "$PIN_RANK/$PIN_SIZE $0"')
    quietly pinrun -n 1 "${say[@]}" ocean : -n 2 "${say[@]}" air
    same "$(sort out | xargs)" "0/3 ocean 1/3 air 2/3 air"
}

@test "without -n there is one rank, but one a core under the name mpirun" {
    quietly pinrun "${SHOW[@]}"
    has_lines 1 out
    quietly "$BUILD/compat/mpirun" "${SHOW[@]}"
    has_lines 12 out
}

@test "fast cores come first, and then every rank still gets a whole core" {
    recorded_machine intel-hybrid-6p-8e
    quietly pinrun -n 6 "${SHOW[@]}"
    same "$(cpus_shown)" "$(seq 0 11)"
    quietly pinrun -n 14 "${SHOW[@]}"
    same "$(cpus_shown)" "$(seq 0 19)"
}

@test "more ranks than cores: one warning with the counts, and hardware threads are used" {
    pretend "$HYPERTHREADED"
    exits 0 pinrun -n 24 "${SHOW[@]}"
    one_message err '12 cores' '24 (hardware )?threads'
    distinct 24 "$(cpus_shown)"
}

@test "more ranks than threads: the whole node is claimed, and ranks yield, unbound unless asked" {
    pretend 'core:2 pu:1'
    hold crowd 4 --oversubscribe
    empty crowd.err
    same "$(cut -d' ' -f3 crowd.out | xargs)" "0-1 0-1 0-1 0-1"
    same "$(pinctl free)" ""
    end crowd
    hold bound 4 --oversubscribe --bind-to core
    same "$(cpus_of bound | xargs)" "0 0 1 1"
    end bound
    exits 0 pinrun -n 3 printenv OMPI_MCA_mpi_yield_when_idle
    same "$(xargs <out)" "1 1 1"
}

@test "--nooversubscribe refuses more ranks than cores" {
    exits 125 pinrun -n 13 --nooversubscribe touch ran
    one_message err '12 cores'
    [[ ! -e ran ]]
    all_clear
}

@test "--exclude-cpus leaves out the whole of each core that it touches" {
    pretend "$HYPERTHREADED"
    quietly pinrun -n 9 --exclude-cpus 0-1,3,23 "${SHOW[@]}"
    same "$(cpus_shown)" "$(seq 4 21)"
}

@test "--exclude-cpus of everything is an error" {
    exits 125 pinrun --exclude-cpus 0-11 true
    one_message err exclu
}

@test "--bind-to none claims nothing, and floats over the cores that nobody holds" {
    hold pinned 4
    free=$(pinctl free)
    hold floating 2 --bind-to none
    same "$(cut -d' ' -f3 floating.out | xargs)" "$free $free"
    same "$(pinctl free)" "$free"
}

@test "--bind-to none floats over the node when too few cores are free, and never waits" {
    hold pinned 11
    exits 0 pinrun -n 2 --bind-to none "${SHOW[@]}"
    same "$(sort out)" $'0 0-11\n1 0-11'
}

@test "--report-bindings gives rank, pid, host and CPUs on stderr" {
    hold job 2 --cpus-per-rank 2 --report-bindings
    host=$(status_of .host)
    while read -r rank process cpus; do
        eventually says job.err "rank $rank\b.*\b$process\b"
        grep -w "$process" job.err >line
        says line "$host" "\b$cpus\b"
    done <job.out
}

@test "--dry-run shows what a launch would get, but claims and runs nothing" {
    hold other 5
    quietly pinrun --dry-run --json -n 3 touch ran
    [[ ! -e ran ]]
    status_is '.jobs | length' 1
    same "$(jq -c '[.version, (.ranks[0] | keys)]' out)" '[1,["cpus","host","mems","rank"]]'
    foreseen=$(jq -r '.ranks[] | "\(.rank) \(.cpus)"' out)
    quietly pinrun -n 3 "${SHOW[@]}"
    same "$(sort -n out)" "$foreseen"

    quietly pinrun --dry-run -n 1 --cpus-per-rank 3 touch ran
    says out rank '[0-9]+-[0-9]+'
}

@test "--dry-run with --topology and --busy needs no daemon, and exits 75 if the job would wait" {
    quietly pinrun --dry-run --json --topology "$TWO_BY_SIX" --busy 0-9 -n 2 true
    same "$(jq -c '[.ranks[] | [.cpus, .mems]]' out)" '[["10","1"],["11","1"]]'
    exits 75 pinrun --dry-run --topology "$TWO_BY_SIX" --busy 0-9 -n 3 true
    no_daemon
}
