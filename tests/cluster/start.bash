# What the tests of launches inside batch jobs share.

# ./program prints "RANK HOST CPUS", and stays until the file `stop` appears or it gets SIGTERM.
write_program() {
    install /dev/stdin program <<'END'
#!/bin/bash
trap 'echo "TERM on $HOSTNAME"; exit 143' TERM
echo "$PIN_RANK $HOSTNAME $PIN_CPUS"
until [[ -e stop ]]; do sleep 0.3 & wait; done
END
}

no_process_of_users() {
    same "$(pgrep --list-full --runstates DRST --uid ana,bo)" ""
}

# No process, file in /dev/shm, claim or reservation of any job is on n2 or n3.
nothing_left() {
    local name
    eventually no_process_of_users || return
    for name in n2 n3; do
        eventually shm_is_empty "$name" || return
        eventually status_on "$name" '[.jobs[], .waiting[], .cores[].jobs[]]' '[]' || return
    done
}

# peers_of_pinrun HOST: the addresses with which its agent has TCP connections.
peers_of_pinrun() {
    host run "$1" ss -Htnp state established |
        awk '/"pinrun"/ { sub(/:.*/, "", $4); print $4 }' | sort | xargs
}
