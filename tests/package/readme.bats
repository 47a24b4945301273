#!/usr/bin/env bats
# The README's commands, on the tarball in a fresh root that has only make and sudo.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load helpers

SOURCE=/home/ana/pin-$VERSION

unpack() {
    make_tarball
    quietly "${AS_ANA[@]}" tar -xzf - -C /home/ana <"$TARBALL"
}

@test "debootstrap makes a fresh root for the README's commands" {
    make_fresh_root
    install_inside make sudo
    echo 'ana ALL=(ALL) NOPASSWD: ALL' >"$FRESH/etc/sudoers.d/ana"
    exits 127 "${INSIDE[@]}" git --version
}

@test "make deps demo works for a user in a fresh root" {
    needs_root
    unpack
    exits 0 "${AS_ANA[@]}" env -C "$SOURCE" make deps demo
    same "$(grep -c 'result correct$' out)" 4
}

@test "make install, as a user: the tree runs an MPI job when moved, and without the source" {
    needs_root
    exits 0 "${AS_ANA[@]}" env -C "$SOURCE" make install PREFIX=/home/ana/.local
    quietly "${AS_ANA[@]}" env -C /home/ana sh -c "mv .local moved &&
        mv $SOURCE/build/tests/mpi/openmpi4/halo . && rm -r $SOURCE"
    exits 0 "${AS_ANA[@]}" env -C /home/ana moved/bin/pinrun -n 2 --when-full share ./halo 100
    says out '100 steps, result correct$'
}

# Root skips fewer tests, and so needs more of the packages.
@test "make deps check passes for root in a fresh root" {
    needs_root
    unpack
    exits 0 "${INSIDE[@]}" env -C "$SOURCE" make deps check || fail "$(grep -A 20 '^not ok' out)"
    says out '^ok 1 '
    echo "# $(grep -c '^ok ' out) tests, of which these were skipped:" >&3
    grep -o '# skip.*' out | sort | uniq -c | sed 's/^/#/' >&3
}
