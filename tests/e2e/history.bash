# What the tests of the history and of users' hours share.
# shellcheck shell=bash
# shellcheck disable=SC2016,SC2034,SC2154 # awk's fields; the test files and helpers.bash share the rest

WAIT_FIELD='$6' RUN_FIELD='$7' CORES_FIELD='$11'

# history_of FILTER [ARGUMENT...]: a jq filter on the list of jobs.
history_of() {
    pinctl history --json "${@:2}" | jq -cr ".jobs | $1"
}

# history_is FILTER EXPECTED [ARGUMENT...]
history_is() {
    same "$(history_of "$1" "${@:3}")" "$2"
}

# running_record_has PID CONDITION: the record of the job with that head meets a condition of awk's.
running_record_has() {
    awk -F'\t' "FNR == 1 && \$19 == $1 && $2 { found = 1 } END { exit !found }" \
        "$PIN_HISTORY"/running/*
}

lay_out_history() {
    cp -r --no-preserve=mode "$ROOT/tests/formats/0.2/history" "$PIN_HISTORY"
}
