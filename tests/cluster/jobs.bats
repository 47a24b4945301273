#!/usr/bin/env bats
# Jobs that outlive a real login, and detached jobs on several hosts.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load ../e2e/jobs

# login [SSH_OPTION] COMMANDS: runs them on n2, in a login of their own.
login() {
    exits 0 ssh "${@:1:$#-1}" n2 "cd $WORK && PATH=$BUILD/bin:\$PATH && ${*: -1}" </dev/null
}

nobody_is_logged_in() {
    same "$(pgrep --parent "$(<"$RIG/n2/pid")" --exact sshd)" ''
}

@test "ten jobs outlive their login and the daemon, and the next login finds each in the history" {
    cat >job <<'END'
[ "$PIN_RANK" = 0 ] || exit 0
echo "$1" >>started
until [ -e morning ]; do sleep 0.02; done
echo "result $1"
exit $(($1 % 3))
END
    submit='do pinrun --detach --name night$n -n 12 sh job $n >>ids; done'
    login -tt "for n in 1 2 3 4 5; $submit"
    login "for n in 6 7 8 9 10; $submit"
    eventually nobody_is_logged_in
    status_on n2 '[.jobs, .waiting | length]' '[1,9]'
    host run n2 kill -KILL "$(host run n2 pinctl status --json | jq .daemon.pid)"

    login 'pinctl cancel night4 && pinctl promote night9'
    touch morning
    login 'pinctl wait night10; [ $? = 1 ] && pinctl history --json'
    mv out history
    start_order 1 9 2 3 5 6 7 8 10
    same "$(jq -r '.jobs[].job' history | sort)" "$(sort ids)"
    for n in {1..10}; do
        read -r status cause output < <(jq -r \
            ".jobs[] | select(.name == \"night$n\") | [.status, .cause, .output] | @tsv" history)
        if ((n == 4)); then
            same "$status $cause" '143 cancelled'
            same "$(<"$output")" "pinrun: the job was cancelled by $USER"
        else
            same "$status" $((n % 3))
            says "$output" "^result $n\$"
        fi
    done
    login 'pinctl log night9'
    same "$(<out)" 'result 9'
    clear_on n2
}

@test "a detached job that waits for one host is not passed on another, unless by a promoted one" {
    hold first 12 -hosts n2
    note both -n 24 -hosts n2:12,n3:12
    note small -hosts n3
    note urgent -n 24 -hosts n3:12,n4:12
    status_on n4 '[.jobs[], .waiting[] | .name, .directory]' "[\"urgent$$\",\"$WORK\"]"
    exits 125 pinrun --detach -n 2 -hosts n3,nowhere true
    says err nowhere
    [[ ! -e started ]]
    quietly pinctl promote "urgent$$"
    quietly pinctl wait "urgent$$"
    start_order urgent
    quietly pinctl cancel "$(host run n2 pinctl status --json | jq -r '.jobs[].job')"
    quietly pinctl wait "both$$" "small$$"
    same "$(sort started | xargs)" 'both small urgent'
    clear_on n2 n3 n4
}

@test "a detached sweep over several hosts runs every task" {
    detach sweep --sweep 1..30 -hosts n2,n3 echo task {}
    quietly pinctl wait "sweep$$"
    quietly pinctl log "sweep$$"
    same "$(grep -c ^task out)" 30
    clear_on n2 n3
}

@test "where ssh shares connections, a detached job's hosts stay when an earlier job ends" {
    printf '%s\n' 'ControlMaster auto' 'ControlPath /tmp/ssh-%h' >shared
    export PIN_RSH="ssh -F $WORK/config"
    cat shared /etc/ssh/ssh_config >config
    detach first -n 12 -hosts n2 sleep 300
    note second -hosts n2
    quietly pinctl cancel "first$$"
    quietly pinctl wait "second$$"
    start_order second
    clear_on n2
}
