# What the tests of the tarball and the packages share, on top of the helpers of the end-to-end
# tests. The tests of a file follow each other, in one folder. They use no build of the checkout.
# shellcheck disable=SC2034 # the test files use the variables

# shellcheck source=tests/e2e/helpers.bash
source "${BASH_SOURCE[0]%/*}/../e2e/helpers.bash"

MADE=$BATS_SUITE_TMPDIR
FRESH=$BATS_FILE_TMPDIR/root
VERSION=$(awk -F'"' '/define PIN_VERSION/ { print $2 }' "$ROOT/libpin/sys/base.h")
TARBALL=$MADE/pin-$VERSION.tar.gz
RIG=$ROOT/tests/package/rig
INSIDE=("$RIG" run "$FRESH")
AS_ANA=("${INSIDE[@]}" setpriv --reuid ana --regid ana --init-groups --reset-env)
PATIENCE=1800 # a step may install hundreds of packages, or run all of `make check`

setup() {
    unset MAKEFLAGS MAKELEVEL WERROR
    cd "$BATS_FILE_TMPDIR" || return
}

teardown() {
    true
}

make_tarball() {
    [[ -e $TARBALL ]] || quietly make -s -C "$ROOT" dist BUILD="$MADE"
}

# Leaves them in $MADE.
make_packages() {
    [[ ! -e $MADE/pin_$VERSION.dsc ]] || return 0
    make_tarball
    tar -xf "$TARBALL" -C "$MADE"
    exits 0 env -C "$MADE/pin-$VERSION" dpkg-buildpackage --no-sign
}

# With an ordinary user, ana.
make_fresh_root() {
    needs_root
    exits 0 "$RIG" make "$FRESH"
    exits 0 "${INSIDE[@]}" useradd --create-home --uid 61003 ana
    exits 0 "${INSIDE[@]}" apt-get update
}

install_inside() {
    exits 0 "${INSIDE[@]}" DEBIAN_FRONTEND=noninteractive apt-get -y --no-install-recommends install "$@"
}
