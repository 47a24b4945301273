#!/usr/bin/env bats
# pinctl hook check on a host of a real Slurm.
# shellcheck disable=SC2154 # helpers.bash and batch.bash set the variables

load helpers
load batch
load slurm

ON_N2=("$ROOT/tests/cluster/host" run n2)

@test "Slurm: hook check passes beside a running job, and sees a hook that is called in vain" {
    batch_site n2 n3
    printf '#!/bin/sh\n[ -e %s/off ] || %s\n' "$WORK" "$HOOKS/slurm/Prolog" | install /dev/stdin Prolog
    slurm_start "$(with_hooks | sed "s|^Prolog=.*|Prolog=$WORK/Prolog|")"
    first=$(submit ana first 'echo up; exec sleep 300' -w n2 -n4)
    running first 1
    quietly "${ON_N2[@]}" pinctl hook check
    says out '^ok +Slurm: the Prolog' '^ok +Slurm: 1 running job got cores'
    lacks out '^(FAULT|warning) +Slurm'
    touch off
    second=$(submit bo second 'echo up; exec sleep 300' -w n2 -n2)
    running second 1
    exits 1 "${ON_N2[@]}" pinctl hook check
    says out "^FAULT +Slurm: job $second runs without cores" '^1 fault'
    reserved_on n2 "$first ana 4"
    job_is "$first" RUNNING
}
