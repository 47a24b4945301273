#!/usr/bin/env bats
# Launches recorded under the real launchers must come out the same under Pin.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load helpers
load dialects

# whole_cores LIST: the cores of $ON that the CPUs lie in.
whole_cores() {
    local core
    env -i "$BUILD/bin/pinrun" --dry-run --json --topology "$ON" --map-by ppr:1:core true |
        jq -r '.ranks[].cpus' | while read -r core; do
        [[ -z $(expand "$1" "$core" | uniq -d) ]] || echo "$core"
    done
}

# matches CASE: `out` has the recorded ranks' hosts and cores, where the case has those.
matches() {
    local host cpus wanted_host wanted_cpus
    same "$(jq '.ranks | length' out)" "$(jq '.ranks | length' <<<"$1")" || return
    while read -r host cpus wanted_host wanted_cpus; do
        [[ $wanted_host == - ]] || same "$host" "$wanted_host" || return
        [[ $wanted_cpus == - || $wanted_cpus == "$cpus" ]] ||
            same "$(whole_cores "$cpus")" "$(whole_cores "$wanted_cpus")" || return
    done < <(jq -r --argjson case "$1" '[.ranks, $case.ranks] | transpose[] |
        "\(.[0].host) \(.[0].cpus) \(.[1].host // "-") \(.[1].cpus // "-")"' out)
}

# holds CASE: one line of JSON.
holds() (
    local name arguments variables
    ON=$(jq -r .topology <<<"$1")
    [[ $ON != *.xml ]] || ON=$PIN_TEST_SHARED/topologies/$ON
    mapfile -t arguments < <(jq -r '.args[]' <<<"$1")
    mapfile -t variables < <(jq -r '.env | to_entries[] | "\(.key)=\(.value)"' <<<"$1")
    for name in $(jq -r '.files | keys[]' <<<"$1"); do
        jq -j ".files[\"$name\"]" <<<"$1" >"./$name"
    done
    ((${#variables[@]} == 0)) || export "${variables[@]}"
    plan "${arguments[@]}" && matches "$1"
)

@test "every launch recorded from another launcher gets the same hosts and cores from Pin" {
    [[ ${PIN_TEST_SHARED-} ]] || skip "PIN_TEST_SHARED does not name the recorded launches"
    mapfile -t cases <"$PIN_TEST_SHARED/oracle.jsonl"
    ((${#cases[@]} > 0))
    for case in "${cases[@]}"; do
        holds "$case" || fail "in: $case" "$(cat out)"
    done
}
