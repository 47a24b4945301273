#!/usr/bin/env bats
# Ranks' output, input and environment.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

@test "a launch that goes well prints nothing of its own" {
    quietly pinrun -n 4 true
    empty out
}

@test "stdout and stderr stay apart" {
    exits 0 pinrun -n 2 sh -c 'echo result; echo remark >&2'
    same "$(xargs <out)" "result result"
    same "$(xargs <err)" "remark remark"
}

@test "lines of output stay whole and in order, however they were written" {
    quietly pinrun -n 4 sh -c 'for line in $(seq 300); do
        printf "%s " $PIN_RANK; printf "%s " $line; printf "%s\n" $PIN_RANK; done'
    for rank in 0 1 2 3; do
        same "$(grep "^$rank " out)" "$(seq -f "$rank %g $rank" 300)"
    done
    has_lines 1200 out
}

@test "lines longer than a pipe holds stay whole" {
    quietly pinrun -n 3 sh -c 'for _ in 1 2 3; do head -c 200000 /dev/zero | tr "\0" $PIN_RANK; echo; done'
    same "$(awk '{ print length }' out | uniq)" 200000
    same "$(tr -s 012 <out | sort | xargs)" "0 0 0 1 1 1 2 2 2"
}

@test "ranks that write much get wider pipes, and their lines stay whole and in order" {
    size='import fcntl, sys; print(fcntl.fcntl(1, 1032), file=sys.stderr)' # F_GETPIPE_SZ
    exits 0 pinrun -n 4 sh -c 'seq 800000 | sed "s/^/$PIN_RANK /"; python3 -c "$1"' - "$size"
    same "$(sort -u err)" 262144
    same "$(awk 'NF == 2 && $2 == ++seen[$1] { good++ } END { print good, NR }' out)" \
        '3200000 3200000'
}

@test "output is unchanged byte for byte, through a pipe and through a pty" {
    { seq 200000 | gzip && printf 'a\r\nb\n\0\4\33\377no newline'; } >data
    quietly pinrun cat data
    cmp out data
    quietly pinrun --line-buffered cat data
    cmp out data
}

@test "short lines for a stalled reader take little memory" {
    without_sanitizers
    mkfifo stalled
    exec {reader}<>stalled
    # The rank yields after each line, so that lines travel one by one.
    start job sh -c 'exec "$@" >stalled' - pinrun python3 -c 'import os
print(os.getpid(), file=open("rank", "w"), flush=True)
while os.write(1, b"a line of twenty by\n"): os.sched_yield()'
    eventually test -s rank
    eventually says "/proc/$(<rank)/io" '^wchar: 1[3-9][0-9]{5}$|^wchar: [2-9][0-9]{6}$'
    says "/proc/${pid[job]}/status" '^VmHWM:\s+1?[0-9]{4} kB'
    exec {reader}<&-
}

@test "a slow reader loses no output" {
    exits 0 bash -o pipefail -c 'pinrun -n 2 sh -c "seq 20000; touch done" | {
        until [ -e done ]; do read -r line; echo "$line"; done; cat; }'
    has_lines 40000 out
}

@test "a failing rank's last output arrives" {
    exits 3 pinrun sh -c 'seq 50000; printf "last words" >&2; exit 3'
    has_lines 50000 out
    says err 'last words' '^pinrun: '
}

@test "ranks write to pipes, but to a pty with --line-buffered or in place of Open MPI's launcher" {
    quietly pinrun -n 2 test -p /dev/stdout
    quietly pinrun -n 2 --line-buffered test -t 1
    quietly "$BUILD/compat/mpirun" -n 2 test -t 1
    quietly "$BUILD/compat/mpiexec" -n 2 test -t 1
}

@test "with --line-buffered, stdio's lines and an unfinished prompt show at once in a file" {
    start job pinrun --line-buffered perl -e 'print "step 1\n"; sleep'
    eventually says job.out 'step 1'
    start prompt pinrun --line-buffered sh -c 'printf "name? "; exec sleep 300'
    eventually says prompt.out 'name\? '
}

@test "a closed stdout ends the job quietly" {
    exits 141 bash -o pipefail -c 'pinrun -n 2 yes | head -n 1'
    empty err
    all_clear
}

@test "a full disk is reported, and the job does not pass for a success" {
    exits '[1-9]*' sh -c 'pinrun echo result >/dev/full'
    one_message err 'space'
}

@test "pinrun works with its standard descriptors closed" {
    exits 0 sh -c 'pinrun -n 2 sh -c "cat; touch ran\$PIN_RANK" <&- >&- 2>&-'
    [[ -e ran0 && -e ran1 ]]
}

@test "input goes to rank 0, and the others read end of file" {
    seq 300000 | gzip >data
    quietly pinrun -n 3 sh -c 'cat >got$PIN_RANK' <data
    cmp got0 data
    empty got1
    empty got2
    quietly pinrun -n 2 cat < <(cat data)
    cmp out data
}

@test "input that nobody reads, or that never ends, does not hold the job up" {
    quietly pinrun -n 2 true < <(yes 3>&-)
    mkfifo silent
    quietly pinrun -n 2 true <>silent
}

@test "every rank learns its job, rank, size and CPUs" {
    quietly pinrun -n 2 sh -c 'echo $PIN_RANK $PIN_SIZE $PIN_LOCAL_RANK $PIN_LOCAL_SIZE $PIN_CPUS'
    same "$(sort out)" $'0 2 0 2 0\n1 2 1 2 6'
    start job pinrun -n 2 sh -c 'echo $PIN_JOB; exec sleep 300'
    running job 2
    status_is '.jobs[].job' "$(uniq job.out)"
}

@test "arguments reach the program as they are" {
    quietly pinrun printf '[%s]' '' 'a b' '$HOME' -n 3 --help '*' $'\377'
    same "$(cat out)" $'[][a b][$HOME][-n][3][--help][*][\377]'
}

@test "ranks inherit environment, directory, umask and limits" {
    mkdir 'a folder'
    show='printenv ODD; pwd; umask; ulimit -Sn; ulimit -Ss; ulimit -Sc'
    inside() (
        cd 'a folder' && umask 027 && ulimit -Sn 200 && ulimit -Ss 4000 && ulimit -Sc 0
        ODD=$'two\nlines = "\377"' "$@"
    )
    same "$(inside pinrun sh -c "$show")" "$(inside sh -c "$show")"
}

@test "the limit on locked memory is raised to the hard one" {
    quietly sh -c 'ulimit -Sl 0; pinrun sh -c "ulimit -Sl"'
    same "$(cat out)" "$(ulimit -Hl)"
}

@test "ranks start with no signal blocked or ignored" {
    quietly env --default-signal pinrun grep -E '^Sig(Blk|Ign)' /proc/self/status
    same "$(cat out)" "$(env --default-signal grep -E '^Sig(Blk|Ign)' /proc/self/status)"
}

@test "an enclosing launcher's PMI and PMIx variables do not reach the ranks" {
    export PMI_FD=77 PMI_RANK=77 PMI_PORT=stale PMIX_NAMESPACE=stale PMIX_SERVER_URI4=stale
    quietly pinrun env
    lacks out '^PMI.*=(77|stale)$'
    says out '^PMI_RANK=0$' '^PMIX_RANK=0$'
    quietly pinrun --no-wireup env
    lacks out '^(PMI_FD|PMI_PORT|PMIX_NAMESPACE|PMIX_SERVER_URI.*)='
}

@test "the PMIx namespace shows in no status, argument or path" {
    start job pinrun sh -c 'echo 0 $$ $PMIX_NAMESPACE; env >environment; exec sleep 300'
    running job 1
    read -r _ rank secret <job.out
    [[ $secret ]]
    eventually says environment PMIX_NAMESPACE
    { pinctl status --json && ps -o args "${pid[job]}" "$(agent_of job)" "$rank"; } >shown
    { find "$PIND_DIR" "$TMPDIR" && grep '=/' environment; } >>shown
    lacks shown "$secret"
}
