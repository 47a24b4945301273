#!/usr/bin/env bats
# Ranks in containers of podman and apptainer, and Pin inside one.
# shellcheck disable=SC2016,SC2030,SC2031,SC2046,SC2086,SC2154 # ranks expand their own variables; pids are words

load helpers
load containers

teardown() {
    leave_containers
    pin_teardown
}

# exchanges LIBRARY COMMAND...: two ranks behind the command send each other 1 MiB.
exchanges() {
    fetch_probe "$1"
    exits 0 "${USER_ANA[@]}" pinrun -n 2 "${@:2}" "./$1" alltoall 262144
    same "$(<out)" 'alltoall of 2 ranks: 0 wrong'
}

# A podman that prints its arguments.
echo_podman() {
    printf '#!/bin/sh\necho "$*"\n' >podman
    chmod +x podman
    export CONTAINERS_CONF=$WORK/containers.conf
}

# shares_not OPTION COMMAND...
shares_not() {
    exits 0 pinrun -n 2 "${@:2}"
    says out ' image$'
    lacks out " $1=(host|/dev/shm)"
}

no_container_left() {
    no_process_left && same "$("${USER_ANA[@]}" podman ps --all --quiet)" ""
}

# hold_containers [OPTION...]: two that ignore SIGTERM, each with a child.
hold_containers() {
    start job "${USER_ANA[@]}" pinrun -n 2 "$@" "${PODMAN[@]}" --rootfs "$IMAGE" \
        sh -c 'trap "" TERM; sleep 300 & echo "$PIN_RANK $! $PIN_CPUS"; wait'
    running job 2
}

@test "ranks of Open MPI and MPICH form one job from rootless podman containers" {
    export MQUEUE=yes
    use_podman
    for library in openmpi4 mpich4 mpich5; do
        exchanges "$library" "${PODMAN[@]}" --rootfs "$IMAGE"
    done
    eventually no_container_left
}

@test "ranks form one job from podman containers with user and pid namespaces of their own" {
    use_podman
    for library in openmpi4 openmpi5 mpich5; do
        exchanges "$library" env "${PODMAN[@]}" --userns keep-id --pid=private --rootfs "$IMAGE"
    done
}

@test "podman gets the job's variables but no others, and the user's options and arguments stay" {
    echo_podman
    printf '# mine\nOMP_NUM_THREADS=7\n' >mine
    SECRET=1 OMP_STACKSIZE=1M OMP_NUM_THREADS=1 exits 0 pinrun -n 2 -x GIVEN=1 \
        ./podman --root run run -itw --pid --env-file mine image --network=none
    says out '^--root run run --network=host .* -itw --pid --env-file mine image --network=none$' \
        ' --pid=host ' ' --env '{PMIX_NAMESPACE,PIN_CPUS,OMP_STACKSIZE,GIVEN}' '
    lacks out 'SECRET|env (PATH|HOME|PWD|OMP_NUM_THREADS|UCX_TLS)|tcp4'
    one_message err 'podman is given --network=host .* --pid=host; .*--no-wireup'
    quietly pinrun -n 2 ./podman run --network=host --ipc host --pid host --userns host image
    lacks out 'UCX_TLS'
}

@test "podman's command is left alone where it starts no rank of an MPI job" {
    echo_podman
    for launcher in 'pinctl run --cores 1' 'pinrun --no-wireup -n 2' 'pinrun -n 2 env echo' \
        'pinrun -n 2 -x CONTAINER_CONNECTION=other'; do
        quietly $launcher ./podman run image
        lacks out ' --'
    done
    quietly pinrun -n 2 ./podman --remote run image
    lacks out 'env|host'
    quietly pinrun -n 2 ./podman ps run image
    same "$(sort -u out)" "ps run image"
}

@test "a lone rank starts MPI in a podman container that has no network" {
    use_podman
    for library in openmpi4 mpich4; do
        fetch_probe "$library"
        quietly "${USER_ANA[@]}" pinrun -n 1 "${PODMAN[@]}" --network=none --rootfs "$IMAGE" "./$library"
        says out 'rank 0 of 1'
    done
}

@test "a lone rank and a sweep's tasks keep their podman containers' isolation" {
    echo_podman
    quietly pinrun -n 1 ./podman run --userns=keep-id image
    says out ' --env PIN_CPUS '
    lacks out '=host|/dev/shm|PMI|UCX_TLS'
    quietly pinrun --sweep 1..2 ./podman run image {}
    says out 'image 2$'
    lacks out '=host|/dev/shm|PMI'
}

@test "no namespace is shared against podman's options or containers.conf" {
    echo_podman
    for options in '--net none' '-tp 80:80' '-itv /a:/b --network=none' '--ip 10.0.0.2' '--pod p' \
        '--disable-content-trust --sysctl net.core.somaxconn=9'; do
        shares_not --network ./podman run $options image
    done
    for options in '--shm-size 1g' '--ipc private' '-v /a:/dev/shm:rw' '--tmpfs /dev/shm' '--pod p'; do
        shares_not '(--ipc|--volume)' ./podman run $options image
    done
    for options in '--pid private' --init '--pod p'; do
        shares_not --pid nice -n 1 ./podman run $options image
        says out 'env UCX_TLS'
    done
    printf '%s\n' '[containers]' 'netns = "none"' "ipcns='private' # why" 'init = true' >containers.conf
    quietly pinrun -n 2 ./podman run image
    lacks out '=host|/dev/shm'
    printf '%s\n' '[containers]' '#netns = "none"' 'init = false' 'userns = "keep-id"' >containers.conf
    exits 0 pinrun -n 2 ./podman run image
    says out --network=host --pid=host 'env UCX_TLS'
}

@test "a job that fails spares the process that keeps podman's user namespace for other containers" {
    use_podman
    local file=run/libpod/tmp/pause.pid
    kill -KILL "$(<$file)" && rm "$file"
    exits 1 "${USER_ANA[@]}" pinrun "${PODMAN[@]}" --network=none --rootfs "$IMAGE" false
    lacks err 'left running'
    [[ $(ps -o stat= -p "$(<$file)") == S* ]]
}

@test "no podman container outlives a job that is ended, or whose pinrun or agent is killed" {
    use_podman
    hold_containers --kill-after 0.1
    kill -TERM "${pid[job]}"
    finishes '1[34][37]' job
    gone $(pids_of job)
    lacks job.err conmon
    no_container_left
    for victim in '${pid[job]}' '$(pgrep -nx -P "${pid[job]}" pinrun)'; do
        hold_containers
        eval "kill -KILL $victim"
        eventually gone $(pids_of job)
        eventually no_container_left
    done
}

# bats test_tags=alone
@test "a podman container is bound to its rank's core, even if its runtime resets the mask" {
    real_machine 2
    pinctl shutdown
    use_podman
    printf '#!/bin/sh\nexec taskset -c %s runc "$@"\n' "$(mask_of $$)" >bin/resetting
    chmod +x bin/resetting
    PODMAN=(podman --runtime "$WORK/bin/resetting" "${PODMAN[@]:1}")
    hold_containers --kill-after 0.1
    distinct "$(expand "${cores[@]:0:2}" | wc -l)" "$(cpus_of job)"
    has_mask() { same "$(mask_of "$1")" "$2"; }
    while read -r _ process cpus; do
        eventually has_mask "$process" "$cpus"
    done <job.out
}

@test "podman containers that each have a 1 MiB /dev/shm are told to share the host's" {
    use_podman
    for library in mpich4 mpich5; do
        fetch_probe "$library"
        exits '[1-9]*' "${USER_ANA[@]}" pinrun -n 2 "${PODMAN[@]}" --shm-size=1m --rootfs "$IMAGE" \
            "./$library"
        says err '^pinrun: the cause .* /dev/shm of its own \(1 MiB\).*--ipc=host'
    done
}

@test "podman containers that cannot reach Pin are told why" {
    use_podman
    for library in openmpi4 mpich4; do
        fetch_probe "$library"
        exits '[1-9]*' "${USER_ANA[@]}" pinrun -n 2 "${PODMAN[@]}" --network=none --rootfs "$IMAGE" \
            "./$library"
        says err '^pinrun: the cause .*networks of their own.*--network=host'
        exits '[1-9]*' "${USER_ANA[@]}" pinrun -n 2 "${PODMAN[@]}" --user 1000 --rootfs "$IMAGE" \
            "./$library"
        says err '^pinrun: the cause .*refuses its connections.*keep-id'
    done
    exits 1 "${USER_ANA[@]}" pinrun -n 2 "${PODMAN[@]}" --network=none --rootfs "$IMAGE" false
    lacks err 'the cause'
}

@test "a script whose podman would split the job is warned of" {
    echo_podman
    exits 0 pinrun -n 2 sh -c './podman run --rm image'
    one_message err 'separate jobs of one rank; give it --env-host'
    quietly pinrun -n 2 sh -c './podman run --env-host image # not: podman run image'
    quietly pinrun -n 1 sh -c './podman run image'
}

@test "Pin runs an MPI job inside a podman container, and explains a 1 MiB /dev/shm there" {
    without_sanitizers
    use_podman
    fetch_probe mpich4
    local inside=("${USER_ANA[@]}" "${PODMAN[@]}" --network=host --env PIND_TOPOLOGY)
    exits 0 "${inside[@]}" --rootfs "$IMAGE" bin/pinrun -n 2 ./mpich4 alltoall 262144
    says out ': 0 wrong'
    exits 15 "${inside[@]}" --shm-size=1m --rootfs "$IMAGE" bin/pinrun -n 2 ./mpich4
    says err '^pinrun: the cause .*/dev/shm .* too small .*1 MiB.*--shm-size'
}

@test "ranks of every library form one job from apptainer containers in user namespaces" {
    use_apptainer
    for library in openmpi4 openmpi5 mpich4 mpich5 mvapich intel; do
        exchanges "$library" apptainer exec "$IMAGE"
        lacks err 'warning|error'
    done
    exchanges mvapich --fabric shm apptainer exec "$IMAGE"
}

@test "wire-up passes apptainer's --cleanenv, and no argument is expanded on the way" {
    use_apptainer
    exchanges openmpi4 apptainer exec -e "$IMAGE"
    exchanges mpich4 apptainer exec --pwd "$WORK" --cleanenv "$IMAGE"
    SECRET=1 exits 0 "${USER_ANA[@]}" pinrun apptainer exec -e "$IMAGE" env 'A=$(touch expanded)'
    says out '^PIN_RANK=0'
    lacks out SECRET
    [[ ! -e expanded ]]
}

@test "ranks form one job through a script that runs apptainer with --cleanenv" {
    use_apptainer
    printf '#!/bin/sh\nset -e\nexec apptainer exec \\\n  --cleanenv "%s" "$@"\n' "$IMAGE" >run.sh
    chmod 755 run.sh
    exchanges openmpi4 ./run.sh
    exchanges mpich4 bash -e run.sh
}

@test "apptainer's --contain is warned of unless /dev is bound, and then MPI works under --compat" {
    use_apptainer
    mkdir "$IMAGE/mnt"
    APPTAINER_BIND=${APPTAINER_BIND/$WORK/$WORK:/mnt}
    exits 0 "${USER_ANA[@]}" pinrun -n 2 apptainer exec -c "$IMAGE" true
    one_message err '/dev/shm of its own.* add -B /dev'
    exchanges openmpi4 apptainer exec --compat -B /dev --pwd /mnt "$IMAGE"
    lacks err pinrun
    exchanges mpich5 apptainer exec --containall --no-pid -B /dev --pwd /mnt "$IMAGE"
}

@test "UCX's failure to find its peers in other pid namespaces is explained" {
    use_apptainer
    fetch_probe mpich4
    # Rank 1 takes pids that rank 0 never reaches.
    exits '[1-9]*' "${USER_ANA[@]}" pinrun -n 2 apptainer exec --pid "$IMAGE" sh -c \
        'for i in $(seq $((PIN_RANK * 100))); do env true; done; ./mpich4 || exit'
    says err '^pinrun: the cause .*pid namespace of its own.*--no-pid'
}

# bats test_tags=alone
@test "an apptainer container has its rank's mask, and dies with pinrun" {
    real_machine 2
    pinctl shutdown
    use_apptainer
    start job "${USER_ANA[@]}" pinrun -n 2 apptainer exec "$IMAGE" "${HOLD[@]}"
    running job 2
    while read -r _ process cpus; do
        same "$(mask_of "$process")" "$cpus"
    done <job.out
    kill -KILL "${pid[job]}"
    eventually gone $(pids_of job)
}
