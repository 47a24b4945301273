#!/usr/bin/env bats
# `make install`, and the installed tree at work: moved, and with the build folder off the PATH.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load helpers

# Apart from any make that runs these tests.
MAKE=(env -u MAKEFLAGS -u MAKELEVEL -u DESTDIR -u LIBDIR make -s -C "$ROOT")

setup() {
    pin_setup
    without_sanitizers
}

make_goal() {
    quietly "${MAKE[@]}" BUILD="$BUILD" "$@"
}

# install_pin [VARIABLE=VALUE...]
install_pin() {
    prefix="$WORK/moved here"
    make_goal install PREFIX="$WORK/1st prefix" "$@"
    mv "1st prefix" "$prefix"
    installed_path=$prefix/bin:${PATH//"$BUILD/bin:"/}
}

# installed COMMAND...
installed() {
    quietly env PATH="$installed_path" "$@"
}

daemon_is_the_installed_one() {
    same "$(readlink "/proc/$(status_of .daemon.pid)/exe")" "$prefix/bin/pind"
}

@test "the installed pinrun starts the installed daemon, and runs an MPI program" {
    install_pin
    installed pinrun -n 2 printenv PIN_CPUS
    distinct 2 "$(<out)"
    daemon_is_the_installed_one
    installed mpiexec.pin -n 2 "$BUILD/tests/mpi/mpich4/probe"
    installed pinctl free
    same "$(<out)" 0-11
}

@test "the other launchers' names lead to pinrun, but only from their own folder" {
    install_pin
    for name in mpirun mpiexec mpiexec.hydra mpirun_rsh oshrun; do
        [[ ! -e $prefix/bin/$name ]]
        installed "$prefix/libexec/pin/compat/$name" -np 2 printenv PIN_SIZE
        same "$(xargs <out)" "2 2"
    done
    daemon_is_the_installed_one
}

@test "the installed module file switches mpirun to pinrun" {
    [[ -e /usr/share/modules/init/bash ]] || skip "needs environment-modules"
    install_pin
    installed MODULEPATH="$prefix/share/modulefiles" bash -c \
        'source /usr/share/modules/init/bash && module load pin && type -P mpirun'
    same "$(<out)" "$prefix/libexec/pin/compat/mpirun"
}

@test "libpin's example builds with pkg-config's flags, and starts its own tree's daemon" {
    for lib in lib lib64 lib/x86_64-linux-gnu; do
        install_pin LIBDIR="$WORK/1st prefix/$lib"
        export PKG_CONFIG_PATH=$prefix/$lib/pkgconfig
        # Unlike a shell's $(...), xargs heeds the backslash before a blank.
        pkg-config --cflags --libs pin | quietly xargs cc -Wall -o claim "$ROOT/examples/libpin/claim.c"
        quietly env PATH=/usr/bin:/bin LD_LIBRARY_PATH="$prefix/$lib" ./claim 3
        distinct 3 "$(sed 's/^working on CPUs //' out)"
        daemon_is_the_installed_one
        installed pinrun --version
        says out "$(pkg-config --modversion pin)"
        pinctl shutdown
        rm -r "$prefix"
    done
}

@test "libpin exports what pin.h declares, needs two libraries, and has a page for each function" {
    install_pin
    functions=$(sed -n 's/^PIN_API .*\b\(pin_[a-z_]*\)(.*/\1/p' "$prefix/include/pin.h" | sort)
    same "$(nm -D --defined-only "$prefix/lib/libpin.so" | awk '$2 != "A" { print $3 }' | sort)" \
        "$(awk '{ print $0 "@@PIN_" ($0 == "pin_claim_with" ? "0.2" : "0.1") }' <<<"$functions")"
    objdump -p "$prefix/lib/libpin.so" >headers
    says headers 'SONAME +libpin.so.0$'
    same "$(awk '/NEEDED/ { print $2 }' headers | grep -Eo '^lib[^.]*' | grep -Evx 'libc|libdl' | xargs)" \
        "libhwloc libjson-c"
    for name in $functions; do
        says "$prefix/share/man/man3/$name.3" "^\.Nm $name"
    done
}

@test "every manual page is installed in its section" {
    install_pin
    for page in "$ROOT"/man/*.[1-8]; do
        cmp "$page" "$prefix/share/man/man${page##*.}/${page##*/}"
    done
}

@test "no installed file names the checkout, and only hooks and a unit name the prefix" {
    install_pin
    strip --strip-debug "$prefix"/bin/pin* "$prefix/lib/libpin.so.0"
    same "$(grep -rlF -e "$ROOT/" -e "$BUILD/" "$prefix")" ""
    same "$(find "$prefix" -xtype l -o -lname '/*')" ""
    same "$(cd "$prefix" && grep -rl --exclude-dir=hooks "1st prefix")" lib/systemd/system/pind.service
}

@test "an installed hook calls the pinctl of its tree, and a copy calls that of the prefix" {
    install_pin
    mkdir -p "1st prefix/bin"
    for tree in "1st prefix" "moved here"; do
        printf '#!/bin/sh\necho %s\n' "$tree" | install /dev/stdin "$tree/bin/pinctl"
    done
    for hook in "$prefix"/libexec/pin/hooks/{slurm,torque}/*; do
        quietly "$hook" true
        same "$(<out)" "moved here"
        cp "$hook" copy
        quietly ./copy true
        same "$(<out)" "1st prefix"
    done
    quietly env prefix=mine "$prefix/libexec/pin/hooks/torque/job_starter" printenv prefix
    says out '^mine$'
}

@test "installing again gives every file a new inode, and leaves the old one whole" {
    make_goal install PREFIX="$WORK/prefix"
    cp -al prefix old
    make_goal install PREFIX="$WORK/prefix"
    same "$(find old -type f -links +1)" ""
    diff -r old prefix
}

@test "a prefix may start with a tilde, and one that cannot work is refused" {
    # shellcheck disable=SC2088 # as zsh passes it
    HOME=$WORK make_goal install PREFIX='~/.local/'
    says .local/lib/systemd/system/pind.service "^ExecStart=\"$WORK/.local/bin/pind\""
    exits 2 "${MAKE[@]}" BUILD="$BUILD" install PREFIX="$WORK/no/a&b"
    says err 'cannot hold .*choose another'
    exits 2 "${MAKE[@]}" BUILD="$BUILD" install PREFIX="$WORK/no/pin" LIBDIR="$WORK/no/lib"
    says err 'outside PREFIX'
    [[ ! -e no ]]
}

@test "a tree staged in DESTDIR is whole, readable by all, and does not name DESTDIR" {
    umask 077
    make_goal install DESTDIR="$WORK/a stage" PREFIX=/opt/pin
    same "$(ls "a stage")" opt
    same "$(find "a stage/opt" -xtype l -o -lname '/*' -o ! -perm -o=r)" ""
    same "$(grep -rl "a stage" "a stage")" ""
}

@test "uninstall removes all that was installed, even twice over, and nothing else" {
    local where=(DESTDIR="$WORK/a stage" PREFIX=/opt/pin LIBDIR=lib64)
    make_goal install "${where[@]}"
    make_goal install "${where[@]}"
    touch "a stage/opt/pin/bin/other"
    make_goal uninstall "${where[@]}"
    make_goal uninstall "${where[@]}"
    same "$(find "a stage/opt/pin" -mindepth 1 \( ! -type d -o -name pin \))" "a stage/opt/pin/bin/other"
}
