# What the tests of batch systems share, on top of helpers.bash. They need root.
#
# Pin is installed in $PREFIX, where the users ana and bo can reach it. A batch system clears the
# environment, so each host's daemon has its usual place, in that host's own /run.
# shellcheck disable=SC2016,SC2034,SC2154 # jq, the test files and helpers.bash have variables

PREFIX=$RIG/shared/pin
HOOKS=$PREFIX/libexec/pin/hooks

# batch_site HOST...: starts a system daemon on each (not n1), which pretends to have 2x6 cores
# unless PIND_TOPOLOGY says otherwise. Its log is HOST.pind.
batch_site() {
    local name
    needs_root
    if [[ ! -d $PREFIX ]]; then
        env -u MAKEFLAGS -u MAKELEVEL -u DESTDIR -u SANITIZE \
            make -s -C "$ROOT" BUILD="$BUILD" PREFIX="$PREFIX" install
        printf '%s:*:%d:%d::/tmp:/bin/bash\n' ana 61001 61001 bo 61002 61002 >>/etc/passwd
    fi
    chmod 777 .
    PATH=$PREFIX/bin:$PATH
    for name; do
        rmdir "$RIG/$name$PIND_DIR"
        ln -s /run/pin "$RIG/$name$PIND_DIR"
        start_pind "$name"
    done
}

# serve HOST NAME COMMAND...: leaves it running there until the test ends. Its log is HOST.NAME.
serve() {
    host run "$1" env -C / -u PIND_DIR setsid --fork "${@:3}" </dev/null &>>"$1.$2" 3>&-
}

start_pind() {
    serve "$1" pind pind --system
    eventually host run "$1" test -S /run/pin/socket
    eventually status_on "$1" .daemon.system true
}

# pind_on HOST: its process id there.
pind_on() {
    host run "$1" pinctl status --json | jq .daemon.pid
}

# reserved_on HOST EXPECTED: "JOB USER CORES" for each reservation, sorted and joined by commas.
reserved_on() {
    status_on "$1" '. as $node | [.jobs[] | select(.reservation) | .job as $job |
        "\($job) \(.user) \([$node.cores[] | select(.jobs | index($job))] | length)"] |
        sort | join(",")' "$2"
}

# cpus_reserved HOST JOB
cpus_reserved() {
    host run "$1" pinctl status --json |
        jq -r --arg job "$2" '.jobs[] | select(.job == $job).cpus'
}
