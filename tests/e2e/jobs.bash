# What the tests of detached jobs share.
# shellcheck shell=bash
# shellcheck disable=SC2016,SC2034,SC2154 # ranks expand their own variables; helpers.bash sets the rest

# A rank that adds its first argument to the file `started`, if it is rank 0.
NOTE=(sh -c '[ "$PIN_RANK" != 0 ] || echo "$0" >>started')

# detach NAME OPTION... COMMAND...: sets ${id[NAME]}. Names count on the whole host, where other
# tests run, so the job is called NAME$$.
detach() {
    declare -gA id
    exits 0 pinrun --detach --name "$1$$" "${@:2}"
    id[$1]=$(<out)
}

# note NAME OPTION...: detaches a job that notes its start.
note() {
    detach "$@" "${NOTE[@]}" "$1"
}

# start_order NAME...: these jobs, and no others, have started in this order.
start_order() {
    same "$(xargs <started)" "$*"
}

# log_says JOB PATTERN...
log_says() {
    pinctl log "$1" >shown && says shown "${@:2}"
}
