#!/usr/bin/env bats
# Other launchers' settings that only show across hosts.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load helpers

@test "ranks of four cores go three to a host of twelve slots, each on its own cores" {
    printf '%s slots=12\n' n2 n3 >slots
    for width in --map-by=slot:PE=4 -x=OMP_NUM_THREADS=4; do
        quietly pinrun -hostfile slots -np 6 "$width" "${WHERE[@]}"
        same "$(hosts_of out)" 'n2 n2 n2 n3 n3 n3'
        distinct 12 "$(cpus_on n2 out)"
        distinct 12 "$(cpus_on n3 out)"
    done
}

@test "ssh obeys the arguments that each launcher has for it" {
    quietly pinrun -hosts n2 -mca plm_rsh_args '-o HostName=n3' hostname
    same "$(cat out)" n3
    HYDRA_LAUNCHER_EXTRA_ARGS='-o HostName=n4' quietly pinrun -hosts n2 hostname
    same "$(cat out)" n4
}
