#!/usr/bin/env bats
# Jobs that are joined by pipes have to run together, even where the cores suffice for only one.
# shellcheck disable=SC2016,SC2154 # scripts expand their own variables; helpers.bash sets the rest

load helpers

# Each job takes 8 of the 12 cores, and 300000 lines overfill any pipe.
setup() {
    pin_setup
    printf '#!/bin/sh\nexec pinrun --cpus-per-rank 8 -n 1 "$@"\n' >job
    # Waits until one job runs.
    printf '#!/bin/sh\nuntil pinctl status --json | jq -e .jobs[0] >/dev/null; do sleep 0.02; done\n' >after
    chmod +x job after
    PATH=$WORK:$PATH
}

# counts LINES SCRIPT
counts() {
    exits 0 bash -c "$2"
    same "$(awk '{ print $1 }' out)" "$1"
    says err 'same pipeline'
}

# take_turns SCRIPT: it runs two jobs that stay, and the second waits until it gives up.
take_turns() {
    start script bash -c "first() { job sleep 300; }; second() { after; job --wait-timeout 1.5 true; }; $1"
    eventually says script.err 'no free cores within'
    lacks script.err pipeline
    kill -TERM -- "-${pid[script]}"
    eventually status_is .jobs '[]'
}

@test "a pipeline of two jobs that do not fit together finishes, whichever starts first" {
    exits 0 bash -c 'pinrun -n 8 seq 300000 | pinrun -n 8 wc -l'
    says out '^2400000$'
    counts 300000 '(after; job seq 300000) | job wc -l'
    counts 3000000 'job seq 3000000 | (after; job wc -l)'
}

@test "a pipeline finishes with three jobs, and with other commands between them" {
    counts 3000000 'job seq 3000000 | cat | job cat | tr 1 2 | cat | job wc -l'
}

@test "jobs that are joined by a named FIFO finish, whether the shell or the ranks open it" {
    mkfifo fifo
    counts 3000000 'job seq 3000000 >fifo & job wc -l <fifo'
    counts 3000000 'job sh -c "seq 3000000 >fifo" & after; job wc -l fifo'
    counts 3000000 '(after; job seq 3000000 >fifo) & job wc -l fifo'
}

@test "jobs that are joined by process substitution finish" {
    counts 3000000 'job wc -l <(job seq 3000000)'
    counts 3000000 '(job seq 3000000 > >(job wc -l)) | cat'
}

@test "jobs finish that feed one command through two pipes, or are fed by one" {
    counts 3000000 'paste <(job seq 3000000) <(job seq 3000000) | wc -l'
    counts 3000000 'seq 3000000 | tee >(job cat >/dev/null) | job wc -l'
}

@test "a job that xargs starts runs beside the job that feeds xargs" {
    counts 1 'job seq 3000000 | (xargs -n 1 sh -c "job echo 1; exit 255" || true)'
}

@test "a pipeline waits while none of its jobs has cores" {
    hold big 12
    start script bash -c 'job seq 3000000 | job wc -l'
    eventually status_is '[.waiting[].seconds >= 2]' '[true,true]'
    lacks script.err pipeline
    end big
    finishes 0 script
    same "$(cat script.out)" 3000000
}

@test "jobs of one script take turns, though they write into pipes, or into the same one" {
    take_turns '{ first | tee x & second | tee y & wait; } | cat'
    take_turns 'yes | { first <&0 & second <&0 & wait; } | cat'
}

@test "jobs take turns whose output one program collects, or that share a pipe of tokens" {
    printf 'all: a b\na:\n\t+@job sleep 300\nb:\n\t+@after; job --wait-timeout 1.5 true\n' >Makefile
    take_turns 'MAKEFLAGS= make -j2 | cat'
    take_turns 'export -f first second; python3 -c "
from subprocess import PIPE, Popen
for job in [Popen([\"bash\", \"-c\", name], stdin=PIPE, stdout=PIPE) for name in (\"first\", \"second\")]:
    job.wait()"'
}
