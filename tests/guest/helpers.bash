# What the tests in the guest share, on top of the helpers of the end-to-end tests. They run as
# root on the guest's real cores, and reach the hosts g1 to g3 through tests/guest/rsh.
# shellcheck disable=SC2034 # the test files use the variables

# shellcheck source=tests/e2e/helpers.bash
source "${BASH_SOURCE[0]%/*}/../e2e/helpers.bash"
# shellcheck source=tests/guest/roce.bash
source "${BASH_SOURCE[0]%/*}/roce.bash"

PATIENCE=90 # the CPUs are emulated
AS_USER=(setpriv --reuid 61001 --regid 61001 --clear-groups env HOME=/tmp)

# Lets the ordinary user reach a folder. The change stays in the guest.
open_way_to() {
    local folder=$1
    while [[ $folder == /?* ]]; do
        chmod o+rx "$folder"
        folder=${folder%/*}
    done
}

setup_file() {
    [[ -d /dev/exchange ]] || fail "these tests change the machine, and need the guest: make check-guest"
    echo 'pin-tester:*:61001:61001::/tmp:/bin/sh' >>/etc/passwd
    for folder in "$ROOT" "$BUILD" "${PIN_TEST_MPI_ROOT-}"; do
        open_way_to "$folder"
    done
}

setup() {
    pin_setup
    unset PIND_TOPOLOGY
    export PIN_RSH=$ROOT/tests/guest/rsh
    chmod 777 . tmp
    ulimit -l unlimited
}

teardown() {
    pin_teardown
    roce_down
}

# at_login HOST COMMANDS
at_login() {
    echo "$2" >>"$1.profile"
}

# pages_on NODE PID: how many pages of the process's own memory lie there.
pages_on() {
    grep -v file= "/proc/$2/numa_maps" | grep -o " N$1=[0-9]*" |
        awk -F= '{ pages += $2 } END { print pages + 0 }'
}
