#!/usr/bin/env bats
# Which libraries the programs have linked in.
# shellcheck disable=SC2016 # ranks expand their own variables

load helpers

# link_pinrun [VARIABLE=VALUE...]: links the objects that are built into bin/pinrun, runs that, and
# lists the libraries that it loads in the file `loaded`.
link_pinrun() {
    without_sanitizers
    mkdir obj
    cp -a "$BUILD"/obj/{launcher,libpin,libpin.a,libraries-found} obj
    MAKEFLAGS="" make -s -C "$ROOT" BUILD="$WORK" "$@" "$WORK/bin/pinrun"
    quietly bin/pinrun -n 2 true
    ldd bin/pinrun >loaded
}

@test "pinrun has its three libraries linked in, and exports only hwloc, which it shares with PMIx" {
    link_pinrun SHARED=
    lacks loaded 'hwloc|json|event|udev'
    nm -D --defined-only bin/pinrun >exported
    says exported ' hwloc_topology_destroy$'
    lacks exported ' (json|event|udev)_'
}

@test "PMIx loads no second hwloc beside the one that pinrun has linked in" {
    link_pinrun SHARED=
    exits 0 bin/pinrun sh -c '"$0" masks && cat /proc/$PPID/maps' "$BUILD/tests/mpi/openmpi4/probe"
    says out libpmix
    lacks out libhwloc
}

@test "SHARED=1 links pinrun with the shared libraries" {
    link_pinrun SHARED=1
    says loaded libhwloc libjson-c libevent_core
}

@test "pinrun is linked with the shared libraries if a static one is missing" {
    mkdir pkgconfig
    sed "s|^libdir=.*|libdir=$WORK|" "$(pkg-config --variable=pcfiledir hwloc)/hwloc.pc" \
        >pkgconfig/hwloc.pc
    PKG_CONFIG_PATH=$WORK/pkgconfig link_pinrun SHARED=
    says loaded libhwloc libjson-c libevent_core
}
