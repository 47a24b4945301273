#!/usr/bin/env bats
# How an agent starts many ranks at once.
# shellcheck disable=SC2016 # ranks expand their own variables

load helpers

has_stopped_ranks() {
    mapfile -t ranks < <(awk '/stopped by SIGSTOP/ { print $1 }' trace)
    ((${#ranks[@]} == $1))
}

@test "no rank's start waits for another's, and kill -9 of the agent ends those that are starting" {
    without_sanitizers
    pinctl status >/dev/null
    start job strace -f -o trace -e trace=chdir -e inject=chdir:signal=STOP pinrun -n 4 "${HOLD[@]}"
    eventually has_stopped_ranks 4
    kill -KILL "$(awk '/^PPid/ { print $2 }' "/proc/${ranks[0]}/status")"
    finishes 125 job
    empty job.out
    all_clear
}

@test "programs and scripts without a #! line, started together, each run once as their own rank" {
    echo 'echo "$PIN_RANK"' | install /dev/stdin script
    exits 0 pinrun --oversubscribe -n 35 ./script : -n 35 printenv PIN_RANK
    same "$(sort -n out)" "$(seq 0 69)"
}

@test "of ranks that start together, the one that cannot is explained, and the others are ended" {
    printf '#!/no/such/shell\n' | install /dev/stdin orphan
    echo 'exec sleep 300' | install /dev/stdin script
    exits 127 pinrun -n 4 sleep 300 : -n 4 ./script : -n 1 ./orphan : -n 3 sleep 300
    one_message err "interpreter of './orphan'"
    all_clear
}

@test "a damaged binary, or one for another machine, is not given to the shell as a script" {
    install /bin/true foreign
    printf '\x2b\x00' | dd of=foreign bs=1 seek=18 conv=notrunc status=none
    printf '\177ELFjunk' | install /dev/stdin damaged
    printf 'MZ\0\0\n' | install /dev/stdin windows
    for program in foreign damaged windows; do
        for count in 1 3; do
            exits 126 pinrun -n "$count" "./$program"
            one_message err "'./$program': Exec format error"
        done
    done
    printf 'echo ran; exit\n\0payload' | install /dev/stdin archive
    quietly pinrun -n 1 ./archive
    same "$(cat out)" ran
}

@test "ranks that start together get none of each other's descriptors" {
    local count='set -- /proc/self/fd/*; echo $#' alone
    exits 0 pinrun -n 1 sh -c "$count"
    alone=$(cat out)
    for options in "" "--stdin all" --pty=1 -pmi-port; do
        # shellcheck disable=SC2086
        exits 0 pinrun --oversubscribe $options -n 40 sh -c "$count"
        has_lines 40 out
        same "$(tr -d '\r' <out | sort -u)" "$alone"
    done
}

@test "ranks start when pinrun itself runs under valgrind" {
    without_sanitizers
    pinctl status >/dev/null
    exits 0 valgrind -q --tool=none pinrun -n 3 printenv PIN_RANK
    same "$(sort out | xargs)" "0 1 2"
}

@test "64 open files and 8 more a rank are enough, whatever the number of ranks" {
    for count in 2 32 70; do
        for each in 8 12; do
            exits 0 prlimit --nofile=$((64 + each * count)) \
                pinrun --oversubscribe --stdin all -n "$count" printenv PIN_RANK
            has_lines "$count" out
        done
    done
}

@test "ranks get 5,000 variables in their order, and the last value of one that pinrun got twice" {
    quietly python3 -c '
import ctypes, os
given = [b"TWICE=first", b"TWICE_TOO=other", *(b"V%d=%d" % (n, n) for n in range(5000))]
given += [b"TWICE=last", *map(b"=".join, os.environb.items())]
array = lambda words: (ctypes.c_char_p * (len(words) + 1))(*words)
ctypes.CDLL(None).execvpe(b"pinrun", array([b"pinrun", b"-n", b"1", b"env"]), array(given))'
    same "$(grep ^TWICE out | xargs)" "TWICE=last TWICE_TOO=other"
    same "$(sed -n 's/^V[0-9]*=//p' out)" "$(seq 0 4999)"
}
