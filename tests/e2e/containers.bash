# Real container runtimes, run by an ordinary user. The image is an empty tree, into which this
# machine's own files are bound.
# shellcheck shell=bash
# shellcheck disable=SC2016,SC2034,SC2154 # the test files and helpers.bash share the variables

# shellcheck source=tests/e2e/system.bash
source "${BASH_SOURCE[0]%/*}/system.bash"

# Sets USER_ANA, the prefix that runs a command as her, IMAGE, and BOUND, the folders to bind.
make_image() {
    needs_root
    "${ANA[@]}" unshare -Ur true || skip "needs user namespaces"
    share_programs
    IMAGE=$WORK/image
    BOUND=(/usr /etc/{alternatives,ld.so.cache,openmpi} "$WORK" ${PIN_TEST_MPI_ROOT:+"$PIN_TEST_MPI_ROOT"})
    mkdir -p dev home run "$IMAGE"/{dev,proc,sys,var/tmp,usr,etc/{alternatives,openmpi}} \
        "$IMAGE$WORK" "$IMAGE${PIN_TEST_MPI_ROOT-}"
    ln -s usr/{bin,lib,lib64} "$IMAGE"
    { grep -v ^ana: /etc/passwd && echo 'ana:*:54321:54321::/:/bin/sh'; } | tee passwd >"$IMAGE/etc/passwd"
    touch "$IMAGE"/etc/{group,hosts,resolv.conf,ld.so.cache}
    { grep -v ^ana: /etc/group && echo ana:x:54321:; } >group
    echo ana:1000000:65536 >subordinates
    chown -R 54321:54321 . && chmod 700 run
    # podman's --ipc=host needs /dev/mqueue, which not every machine has.
    USER_ANA=(unshare --mount sh -ec 'mount --bind passwd /etc/passwd; mount --bind group /etc/group
        mount --bind subordinates /etc/subuid; mount --bind subordinates /etc/subgid
        [ -z "${MQUEUE-}" ] || [ -d /dev/mqueue ] || {
            mount -t tmpfs -o mode=755 dev dev; mkdir dev/mqueue dev/shm dev/pts
            cp -a /dev/null /dev/zero /dev/full /dev/*random /dev/tty /dev/ptmx /dev/fd dev
            mount -t mqueue mqueue dev/mqueue; mount --bind /dev/shm dev/shm
            mount --bind /dev/pts dev/pts; mount --move dev /dev
        }
        mount --make-rshared /; exec "$@"' sh
        "${ANA[@]}" env HOME="$WORK/home" XDG_RUNTIME_DIR="$WORK/run" USER=ana)
}

use_podman() {
    command -v podman >/dev/null || skip "needs podman"
    make_image
    "${ANA[@]}" unshare -Urpf --mount-proc true || skip "needs a /proc that no mount covers in part"
    export CONTAINERS_CONF=$WORK/containers.conf STORAGE_DRIVER=vfs
    cat >containers.conf <<END
[containers]
volumes = [$(for path in "${BOUND[@]}"; do printf '"%s:%s",' "$path" "$path"; done)]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
END
    PODMAN=(podman run --rm --workdir "$WORK")
    # This starts the process that keeps her user namespace, which is no part of any job.
    "${USER_ANA[@]}" env -C / podman unshare true 3>&-
}

leave_containers() {
    [[ ! ${IMAGE-} ]] || { "${ANA[@]}" pinctl shutdown && rm -rf "$PIND_DIR"; }
    [[ ! -s $WORK/run/libpod/tmp/pause.pid ]] || kill -KILL "$(<"$WORK/run/libpod/tmp/pause.pid")"
}

use_apptainer() {
    [[ ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name apptainer"
    make_image
    PATH+=:$PIN_TEST_MPI_ROOT/apptainer/bin
    APPTAINER_BIND=$(IFS=, && echo "${BOUND[*]}")
    export APPTAINER_BIND APPTAINER_SILENT=1
}

# fetch_probe LIBRARY: copies it to where the user can run it.
fetch_probe() {
    [[ $1 == *4 || ${PIN_TEST_MPI_ROOT-} ]] || skip "PIN_TEST_MPI_ROOT does not name the libraries"
    install "$BUILD/tests/mpi/$1/probe" "./$1"
}
