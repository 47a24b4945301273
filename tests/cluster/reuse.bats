#!/usr/bin/env bats
# A launch leaves its ssh connections open for the next one.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

# logins_are COUNT: those that the sshd of n2 has accepted.
logins_are() {
    same "$(grep -c '^Accepted' "$RIG/n2/log")" "$1"
}

masters_are() {
    same "$(masters | wc -l)" "$1"
}

# launch [COMMAND]...: a job on n2, perhaps through a command such as env.
launch() {
    quietly "$@" pinrun -hosts n2 hostname
    same "$(<out)" n2
}

# with_config LINE...: for the user's own file, until the test ends.
with_config() {
    printf '%s\n' "$@" >~/.ssh/config
}

@test "a second launch needs no login, and the connection closes by itself soon after" {
    launch env PIN_SSH_REUSE=2
    launch
    logins_are 1
    eventually masters_are 0
    same "$(find "$PIND_DIR/ssh-$EUID" -type s)" ''
}

@test "a script that captures a job's output goes on while the connection is kept" {
    for _ in first second; do
        quietly timeout 30 sh -c 'echo "$(pinrun -hosts n2 hostname 2>&1 3>&1)" &&
            pinrun -hosts n3 hostname 2>&1 | cat'
        same "$(xargs <out)" 'n2 n3'
        masters_are 2
    done
    logins_are 1
}

@test "a kept connection has a private socket, and no job's descriptors, directory or CPUs" {
    local master
    launch taskset -c "$(sed -n 's/^Cpus_allowed_list:\t\([0-9]*\).*/\1/p' /proc/$$/status)" 7>held
    master=$(masters)
    same "$(stat -c %a "$PIND_DIR/ssh-$EUID")" 700
    same "$(readlink "/proc/$master/cwd")" "$PIND_DIR/ssh-$EUID"
    (($(taskset -p "$master" | sed 's/.* /16#/') >= $(taskset -p $$ | sed 's/.* /16#/')))
    hold job 1 -hosts n1,n2 -ppn 1
    end job
    holds_only_its_own() { # its connection and its socket
        same "$(readlink "/proc/$master"/fd/* | grep -v /dev/null | cut -d: -f1 | xargs)" 'socket socket'
    }
    eventually holds_only_its_own
    clear_on n1 n2
}

@test "no connection waits for longer than it can be reused" {
    printf '#!/bin/sh\nps -o args= $PPID >%s/args\nexit 1\n' "$WORK" >ask
    chmod +x ask
    with_config 'GlobalKnownHostsFile /dev/null'
    SSH_ASKPASS=$WORK/ask SSH_ASKPASS_REQUIRE=force PIN_RSH='ssh -oBatchMode=no' \
        PIN_SSH_REUSE=24h exits 125 pinrun -hosts n2 true
    says args 'ControlPersist=600 '
}

@test "a login asks about an unknown host key as plain ssh does, and one that fails keeps nothing" {
    printf '#!/bin/sh\necho "$1" >>%s/asked\necho yes\n' "$WORK" >ask
    chmod +x ask
    with_config 'GlobalKnownHostsFile /dev/null' "UserKnownHostsFile $WORK/known"
    exits 125 pinrun -hosts n2 true
    one_message err 'Host key verification failed'
    masters_are 0
    export SSH_ASKPASS=$WORK/ask SSH_ASKPASS_REQUIRE=force PIN_RSH='ssh -oBatchMode=no'
    launch
    launch
    same "$(grep -c 'authenticity of host' asked)" 1
    logins_are 1
}

@test "ssh finds its files and its agent by relative paths" {
    cp "$RIG/etc/known_hosts" known
    cp known n2.known
    with_config 'GlobalKnownHostsFile /dev/null known'
    launch
    with_config 'GlobalKnownHostsFile /dev/null' 'UserKnownHostsFile %h.known'
    launch
    : >revoked
    with_config 'RevokedHostKeys revoked'
    launch
    start agent ssh-agent -D -a "$WORK/agent.socket"
    export SSH_AUTH_SOCK=agent.socket
    eventually ssh-add "$RIG/etc/key"
    printf 'IdentityFile none\nGlobalKnownHostsFile %s/known\n' "$WORK" >only_agent
    launch env PIN_RSH="ssh -F $WORK/only_agent"
    launch env -u SSH_AUTH_SOCK PIN_RSH="ssh -F $WORK/only_agent -oIdentityAgent=agent.socket"
    masters_are 0
}

@test "a launch does not end a running job's old connection after a cleaner of /tmp took the locks" {
    hold job 1 -hosts n2
    touch -d '11 minutes ago' "$PIND_DIR/ssh-$EUID"/*
    rm "$PIND_DIR/ssh-$EUID/locks"
    launch
    masters_are 2
    empty job.err
    end job
}

@test "connections are reused in a PIND_DIR with a long and odd name, but not in a folder open to others" {
    PIND_DIR=$PIND_DIR/$(printf '%150s' '%h ${x}') launch
    PIND_DIR=$PIND_DIR/$(printf '%150s' '%h ${x}') launch
    logins_are 1
    mkdir -m 755 "$PIND_DIR/ssh-$EUID"
    launch
    masters_are 1
    same "$(ls -A "$PIND_DIR/ssh-$EUID")" ''
}

@test "a launch runs though the folder has no room for ssh's socket" {
    mkdir full
    quietly unshare --mount sh -c 'mount -t tmpfs -o nr_inodes=3 full full &&
        PIND_DIR=$PWD/full pinrun -hosts n2 hostname && ls full/ssh-*'
    same "$(xargs <out)" 'n2 locks'
}

@test "no connection is kept with PIN_SSH_REUSE=0, in a batch job, or inside another job" {
    launch env PIN_SSH_REUSE=0
    launch env SLURM_JOB_ID=7 PIN_RSH=ssh
    launch env JOB_ID=7
    launch pinrun -n 1
    masters_are 0
    PIN_SSH_REUSE=always exits 125 pinrun -hosts n2 true
    one_message err PIN_SSH_REUSE
}

@test "the user's own settings of ssh win, in files and on the command line" {
    printf 'Host n*\r\n\tcontrolpath = none\r\n' >~/.ssh/more
    with_config 'Include mor?'
    launch
    with_config 'ControlMaster no'
    launch
    with_config 'Host n2' "LocalForward $WORK/forward localhost:22"
    launch
    with_config 'ControlMaster auto' 'ControlPath /tmp/own-%h' 'ControlPersist 30'
    launch
    ssh -O exit n2
    rm ~/.ssh/config
    launch env PIN_RSH='ssh -S none'
    launch env PIN_RSH='ssh -q -o ControlPersist=no'
    masters_are 0
}

@test "settings for another host do not stop the reuse, and a changed setting takes effect at once" {
    with_config 'Host gateway' 'ControlMaster auto' 'Host n2' 'SendEnv NOTE'
    sshd_with n2 'AcceptEnv NOTE'
    at_login n2 'echo "$NOTE" >>~/notes'
    launch env NOTE=first PIN_RSH='ssh -xp 22'
    launch env NOTE=second PIN_RSH='ssh -xp 22'
    logins_are 1
    same "$(xargs <"$RIG/n2/home/notes")" 'first second'
    with_config 'Host n2' 'HostName n3'
    PIN_RSH='ssh -xp 22' quietly pinrun -hosts n2 hostname
    same "$(<out)" n3
}

@test "a script that is named ssh runs for every launch, and gets no option for sharing" {
    printf '#!/bin/sh\necho "$@" >>%s/calls\nexec /usr/bin/ssh "$@"\n' "$WORK" >ssh
    chmod +x ssh
    launch
    launch env PATH="$WORK:$PATH"
    launch env PATH=".:$PATH"
    has_lines 2 calls
    lacks calls Control
}

@test "a launch gets its own login's ssh-agent, and no connection with a display is kept" {
    with_config 'ForwardAgent yes' 'ForwardX11 yes'
    unset DISPLAY
    for login in ana ben; do
        start "$login" ssh-agent -D -a "$WORK/$login.agent"
        ssh-keygen -q -t ed25519 -N '' -C "$login" -f "$login.key"
        SSH_AUTH_SOCK=$WORK/$login.agent eventually ssh-add "$login.key"
    done
    for login in ana ben ana; do
        SSH_AUTH_SOCK=$WORK/$login.agent quietly pinrun -hosts n2 ssh-add -l
        says out " $login "
    done
    logins_are 2
    launch env DISPLAY=:7
    masters_are 2
}

@test "a connection that is dead, stopped or silent at a launch costs one new login" {
    launch
    kill -KILL "$(masters)"
    launch
    logins_are 2
    kill -STOP "$(masters)"
    launch
    logins_are 3
    masters | xargs kill -KILL
    launch
    pgrep --parent "$(<"$RIG/n2/pid")" --exact sshd | xargs kill -STOP
    pgrep --parent "$(pgrep -d, --parent "$(<"$RIG/n2/pid")" --exact sshd)" --exact sshd |
        xargs -r kill -STOP
    launch
    launch
    logins_are 5
    eventually masters_are 1
}

@test "a slow login script is not taken for a dead connection, but an old connection is renewed" {
    launch
    echo 'sleep 1.3' >"$RIG/n2/home/slow"
    at_login n2 '. ~/slow'
    launch
    logins_are 1
    : >"$RIG/n2/home/slow"
    touch -d '11 minutes ago' "$PIND_DIR/ssh-$EUID"/*
    launch
    logins_are 2
    eventually masters_are 1
}

@test "however a job ends, its connection serves the next job, and another job runs on" {
    hold other 1 -hosts n2
    for signal in INT KILL INT; do
        hold job 1 -hosts n2
        kill "-$signal" -- "-${pid[job]}"
        finishes '@(130|137)' job
        eventually status_on n2 '.jobs | length' 1
    done
    exits 124 pinrun --timeout 0.1 -hosts n2 sleep 300
    launch
    logins_are 2
    empty other.err
    end other
    clear_on n2
}

@test "more jobs at once than sshd's MaxSessions run silently, and only eight connections stay" {
    sshd_with n2 'MaxSessions 1'
    launch
    for job in job{1..10}; do
        start "$job" pinrun -hosts n2 "${HOLD[@]}"
    done
    for job in job{1..10}; do
        running "$job" 1
    done
    for job in job{1..10}; do
        empty "$job.err"
        end "$job"
    done
    masters_are 8
}

@test "a host that is lost on a reused connection is noticed at both ends, and the connection ends" {
    launch
    PIN_LINK_TIMEOUT=1.5 hold job 1 -hosts n2
    logins_are 1
    host unplug n2
    finishes 125 job
    says job.err '^pinrun: .*n2' PIN_LINK_TIMEOUT
    clear_on n2
    eventually masters_are 0
}
