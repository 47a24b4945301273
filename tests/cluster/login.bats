#!/usr/bin/env bats
# Logins that are crowded, and login scripts that print, read and leave processes behind.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest
# hosts: 9

load helpers

@test "40 launches at once all run on a host whose sshd has the default MaxStartups" {
    sshd_with n2 'MaxStartups 10:30:100'
    pretend_on n2 'package:2 core:20 pu:1'
    kill -STOP "$(<"$RIG/n2/pid")" # so that they all arrive at once
    for job in job{1..40}; do
        start "$job" pinrun -hosts n2 hostname
    done
    eventually count_is 40 --exact ssh
    kill -CONT "$(<"$RIG/n2/pid")"
    for job in job{1..40}; do
        finishes 0 "$job"
        same "$(cat "$job".{out,err})" n2
    done
    says "$RIG/n2/log" MaxStartups
}

@test "an ssh -q that is turned away without a word is tried again" {
    sshd_with n2 'MaxStartups 1'
    start other bash -c 'exec cat </dev/tcp/n2/22'
    running other 1
    PIN_RSH='ssh -q' start job pinrun -hosts n2 hostname
    eventually says "$RIG/n2/log" MaxStartups
    end other
    finishes 0 job
    same "$(cat job.{out,err})" n2
}

@test "a low limit on open files does not limit the hosts, and the ranks still get it" {
    quietly prlimit --nofile=16: pinrun -hosts 'n[2-9]' -n 8 sh -c 'ulimit -n'
    same "$(xargs <out)" "16 16 16 16 16 16 16 16"
    exits 125 prlimit --nofile=16:16 pinrun -hosts 'n[2-9]' -n 8 true
    one_message err 'ulimit -Hn'
}

@test "a login script's banner does no harm" {
    at_login n2 'echo "Welcome to n2"; echo "Quota: 93 %" >&2'
    at_login n3 'seq 20000; seq 200000 >&2; printf "\033[1mno newline"'
    exits 0 pinrun -hosts n2,n3 -n 2 "${WHERE[@]}"
    has_lines 2 out
    same "$(hosts_of out)" "n2 n3"
}

@test "login scripts that print from the background change no byte of input or output" {
    at_login n2 'cat /dev/urandom &'
    at_login n3 'while printf "pin"; do :; done &'
    head -c 10000000 /dev/urandom >data
    PIN_FANOUT=1 quietly pinrun -hosts n2,n3 -n 2 sh -c \
        'if [ $PIN_RANK = 0 ]; then cmp - data; else cat data; fi' <data
    cmp data out
}

@test "what a login script prints does not pass for a sign of life of the agent" {
    at_login n2 'while echo news; do sleep 0.05; done &'
    PIN_LINK_TIMEOUT=1.5 hold job 1 -hosts n2
    kill -STOP "$(pgrep --newest --exact pinrun)"
    finishes 125 job
    one_message job.err 'n2.*stopped answering'
}

@test "a login script that asks questions gets empty answers, and none of the job's input" {
    at_login n2 'read -rp "Name? " name; read -r consent; echo "[$name$consent]" >~/answers'
    quietly pinrun -hosts n2 cat <<<input
    same "$(cat out "$RIG/n2/home/answers" | xargs)" "input []"
}

@test "a login script whose process takes all or some of the agent's input is named as the cause" {
    at_login n2 'exec < <(cat >/dev/null; true)'
    PIN_CONNECT_TIMEOUT=2 exits 125 pinrun -hosts n2 true
    one_message err 'n2: .*login script.*stdin'
    at_login n3 'exec < <(dd bs=1 count=1000 status=none; head -c 8192 >/dev/null; cat)'
    LARGE=$(printf '%100000s' '') exits 125 pinrun -hosts n3 true
    says err 'took bytes.*login script.*stdin'
}

@test "a login script's process that holds the connection is neither awaited nor killed" {
    at_login n2 'sleep 302 <&0 &'
    quietly pinrun -hosts n2 true
    hold job 1 -hosts n2
    kill -KILL "$(pgrep --newest --exact pinrun)"
    finishes 125 job
    one_message job.err 'n2.*connection closed'
    clear_on n2
    count_is 2 --full --exact 'sleep 302'
}
