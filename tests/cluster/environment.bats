#!/usr/bin/env bats
# Which of the head's variables hold on another host.
# shellcheck disable=SC2016 # ranks expand their own variables

load helpers

@test "a TMPDIR that another host lacks gives way to that host's own" {
    local only_here
    only_here=$(mktemp -d)
    at_login n3 'export TMPDIR=/dev/shm'
    TMPDIR=$only_here TMP=$WORK quietly pinrun -hosts n1,n2,n3 -n 3 -ppn 1 \
        sh -c 'mktemp >/dev/null && echo "$PIN_RANK ${TMPDIR-none} $TMP"'
    same "$(sort out | xargs)" "0 $only_here $WORK 1 none $WORK 2 /dev/shm $WORK"
}

@test "ranks get their host's forwarded DISPLAY, or else the head's" {
    at_login n3 'export DISPLAY=localhost:10'
    DISPLAY=n1:0 quietly pinrun -hosts n2,n3 -n 2 -ppn 1 sh -c 'echo "$PIN_RANK $DISPLAY"'
    same "$(sort out | xargs)" "0 n1:0 1 localhost:10"
}
