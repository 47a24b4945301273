#!/usr/bin/env bats
# The Debian packages in a fresh root.
# shellcheck disable=SC2016,SC2154 # the root's shell expands its own; helpers.bash sets the rest

load helpers

@test "debootstrap makes a fresh root for the package" {
    make_fresh_root
    exits 127 "${INSIDE[@]}" pinrun --version
}

@test "the package brings all that its programs need, and enables no service" {
    needs_root
    make_packages
    cp "$MADE"/{pin,libpin0,libpin-dev}_*.deb "$FRESH/tmp"
    install_inside "/tmp/$(basename "$MADE"/pin_*.deb)"
    quietly "${AS_ANA[@]}" sh -c 'pinrun printenv PIN_SIZE && pinctl status'
    says out '^1$' 'cores? free'
    exits 127 "${INSIDE[@]}" mpirun --version
    [[ -f $FRESH/lib/systemd/system/pind.service && -f $FRESH/lib/systemd/system/pin-jobs.service ]]
    same "$(find "$FRESH/etc/systemd" -name 'pin*')" ""
}

@test "a user runs a job of each of Debian's MPI libraries, and mpirun stays theirs" {
    needs_root
    install_inside libopenmpi3 openmpi-bin libmpich12
    for library in openmpi4 mpich4; do
        quietly make -s -C "$ROOT" BUILD="$MADE" "$MADE/tests/mpi/$library/halo"
        install "$MADE/tests/mpi/$library/halo" "$FRESH/tmp"
        exits 0 "${AS_ANA[@]}" pinrun -n 2 --when-full share /tmp/halo 100
        says out '^CPUs [0-9,-]+ \| [0-9,-]+: .* 100 steps, result correct$'
    done
    exits 0 "${AS_ANA[@]}" mpirun --version
    says out 'Open MPI'
    exits 0 "${AS_ANA[@]}" /usr/libexec/pin/compat/mpirun -n 1 printenv PIN_SIZE
    same "$(<out)" 1
}

@test "the library's example builds with pkg-config's flags, and claims a core" {
    needs_root
    install_inside gcc libc6-dev pkgconf "/tmp/$(basename "$MADE"/libpin0_*.deb)" \
        "/tmp/$(basename "$MADE"/libpin-dev_*.deb)"
    quietly "${AS_ANA[@]}" sh -c 'cd && pkg-config --cflags --libs pin &&
        cc -o claim /usr/share/doc/libpin-dev/examples/claim.c $(pkg-config --cflags --libs pin) &&
        PIND_DIR=$HOME/pind PIND_TOPOLOGY=core:1\ pu:1 ./claim'
    same "$(xargs <out)" "-lpin working on CPUs 0"
}

@test "purging the package leaves nothing" {
    needs_root
    install -D /dev/null "$FRESH/var/lib/pin/drains.json"
    exits 0 "${INSIDE[@]}" dpkg --purge pin libpin0 libpin-dev
    same "$(find "$FRESH"/{etc,usr,var/lib} -name pin -o -name 'pind*' -o -name 'libpin*')" ""
}
