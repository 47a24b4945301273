#!/usr/bin/env bats
# Claims across hosts: free cores on every one of them, or none.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

@test "two small jobs get the free cores of four hosts that two large jobs have partly taken" {
    hold first 16 -hosts n1,n2,n3,n4 -ppn 4
    hold second 16 -hosts n1,n2,n3,n4 -ppn 4
    hold one_by_four 4 -hosts n2
    hold two_by_two 4 -hosts n3,n4 -ppn 2
    distinct 8 "$(cpus_on n1 ./*.out)"
    distinct 12 "$(cpus_on n2 ./*.out)"
    distinct 10 "$(cpus_on n3 ./*.out)"
    distinct 10 "$(cpus_on n4 ./*.out)"
    same "$(cat ./*.err)" ""

    quietly pinctl status --hosts n1,n2,n3,n4 --json
    same "$(jq -c '[.hosts[] | [.host, (.jobs | length)]]' out)" '[["n1",2],["n2",3],["n3",3],["n4",3]]'
    mapfile -t ids < <(jq -r '[.hosts[].jobs[].job] | unique[]' out)
    same "${#ids[@]}" 4
    quietly pinctl status --hosts n1,n2,n3,n4
    says out "${ids[@]}" n1 n2 n3 n4

    for name in first second one_by_four two_by_two; do
        end "$name"
    done
    clear_on n1 n2 n3 n4
}

@test "a job that one host refuses runs nowhere and holds nothing" {
    hold full 12 -hosts n3
    exits 75 pinrun -hosts n1,n2,n3 -n 3 --when-full fail "${WHERE[@]}"
    one_message err n3
    empty out
    eventually status_on n1 .jobs '[]'
    eventually status_on n2 .jobs '[]'
}

@test "a job waits for the host that is full, and then starts on all" {
    hold full 12 -hosts n3
    queue waiter 3 -hosts n1,n2,n3
    says waiter.err n3
    empty waiter.out
    end full
    running waiter 3
    same "$(hosts_of waiter.out)" "n1 n2 n3"
}

@test "a job that gives up waiting leaves no claim and no place in a queue" {
    hold full 12 -hosts n3
    exits 75 pinrun -hosts n2,n3,n4 -n 3 --wait-timeout 1 "${WHERE[@]}"
    empty out
    queue waiter 3 -hosts n2,n3,n4
    end waiter
    end full
    clear_on n2 n3 n4
}

@test "fifty pairs of jobs that want the same hosts in opposite order all finish" {
    local alone=(-n 2 --cpus-per-rank 12 sh -c 'mkdir /tmp/mine && sleep 0.02 && rmdir /tmp/mine')
    for _ in {1..10}; do
        for pair in {1..5}; do
            start "up$pair" pinrun -hosts n1,n2 "${alone[@]}"
            start "down$pair" pinrun -hosts n2,n1 "${alone[@]}"
        done
        for name in {up,down}{1..5}; do
            finishes 0 "$name"
        done
    done
    clear_on n1 n2
}

@test "two names for one host are one host" {
    quietly pinrun -hosts n2,10.77.0.2 -ppn 6 -n 12 "${WHERE[@]}"
    distinct 12 "$(cpus_on n2 out)"
    quietly pinrun -hosts n1,10.77.0.1,n1.cluster.test -ppn 4 -n 12 "${WHERE[@]}"
    distinct 12 "$(cpus_on n1 out)"
}

@test "a job does not wait for itself under its host's other name" {
    exits 0 pinrun -hosts n2,10.77.0.2 -ppn 8 -n 16 "${WHERE[@]}"
    has_lines 16 out
    one_message err '16 ranks'
}

@test "unlike hosts are each placed from their own topology" {
    pretend_on n3 'package:1 numa:1 core:8 pu:2(indexes=0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15)'
    quietly pinrun -hosts n2,n3 -n 4 -ppn 2 --cpus-per-rank 4 "${WHERE[@]}"
    same "$(cpus_on n2 out | sort | xargs)" "0-3 6-9"
    same "$(cpus_on n3 out | sort | xargs)" "0-3,8-11 4-7,12-15"
}

@test "the number of ranks can follow each host's shape" {
    pretend_on n3 'package:4 numa:1 core:2 pu:1'
    quietly pinrun -hosts n2,n3 --map-by ppr:1:socket "${WHERE[@]}"
    same "$(hosts_of out)" "n2 n2 n3 n3 n3 n3"
}

@test "a dry run sees each host's claims, and makes none" {
    hold other 11 -hosts n3
    quietly pinrun -hosts n2,n3 -n 2 --dry-run --json true
    same "$(jq -c '[.ranks[].host]' out)" '["n2","n3"]'
    distinct 12 "$(cpus_on n3 other.out)" "$(jq -r '.ranks[1].cpus' out)"
    status_on n2 .jobs '[]'
}

@test "--pick-hosts uses the fewest hosts whose free cores hold the job" {
    hold most 20 -hosts n1,n2 -ppn 10
    hold some 4 -hosts n3
    quietly pinrun -hosts n1,n2,n3,n4 --pick-hosts -n 10 "${WHERE[@]}"
    distinct 10 "$(cpus_on n4 out)"
    quietly pinrun -hosts n1,n2,n3,n4 --pick-hosts -n 18 "${WHERE[@]}"
    same "$(cut -d' ' -f2 out | sort -u | xargs)" "n3 n4"
    has_lines 18 out
    exits 75 pinrun -hosts n1,n2,n3,n4 --pick-hosts --when-full fail -n 25 true
}

@test "the status of a cluster marks the hosts that cannot be reached" {
    hold job 1 -hosts n2
    rm "$RIG/n3/home/.ssh/authorized_keys"
    at_login n2 'echo Welcome'
    exits 1 pinctl status --hosts n2,n3,nowhere --json
    same "$(jq -c '[.hosts[] | [.host, has("error")]]' out)" '[["n2",false],["n3",true],["nowhere",true]]'
    same "$(jq '.hosts[0].jobs | length' out)" 1
    exits 1 pinctl status --hosts n2,n3,nowhere
    says out n2 n3 nowhere
}

@test "with --pick-hosts, each waiting job starts on whichever host is free first" {
    local name pick=(-hosts 'n1,n2,n3' --pick-hosts)
    for name in n1 n2 n3; do
        hold "on_$name" 12 -hosts "$name"
    done
    queue first 12 "${pick[@]}"
    end on_n3
    running first 12
    distinct 12 "$(cpus_on n3 first.out)"

    queue wide 24 "${pick[@]}"
    end first
    end on_n2
    running wide 24
    distinct 12 "$(cpus_on n2 wide.out)"
    distinct 12 "$(cpus_on n3 wide.out)"
    status_on n1 .waiting '[]'
}

@test "nine jobs that pick from three hosts at once keep all three busy" {
    local name
    for name in job{1..9}; do
        start "$name" pinrun -hosts n1,n2,n3 --pick-hosts --cpus-per-rank 12 -n 1 "${HOLD[@]}"
    done
    hosts_used() {
        same "$(cut -d' ' -f2 job*.out | sort | xargs)" "$1"
    }
    end_those_that_run() {
        for name in job{1..9}; do
            [[ ! -s $name.out ]] || running_jobs+=("$name")
        done
        for name in "${running_jobs[@]}"; do
            end "$name"
            rm "$name.out"
        done
    }
    for _ in 1 2 3; do
        running_jobs=()
        eventually hosts_used "n1 n2 n3"
        end_those_that_run
    done
}

@test "jobs that follow each other on two hosts do not starve a job that needs both" {
    hold old2 6 -hosts n2
    hold old3 6 -hosts n3
    queue wide 24 -hosts n2,n3 -ppn 12
    hold passing2 6 -hosts n2
    hold passing3 6 -hosts n3
    end old2
    end old3
    overdue_on() {
        host run "$1" sh -c 'cat "$PIND_DIR"/claims/*.json' | jq -es 'any(.overdue > 0)'
    }
    eventually overdue_on n2
    eventually overdue_on n3

    end passing2
    eventually status_on n2 '[.jobs, .waiting | length]' '[0,1]'
    queue later 6 -hosts n2
    end passing3
    running wide 24
    empty later.out
}

@test "a job that a stopped job keeps from one host keeps nothing idle on the others" {
    hold other 12 -hosts n2
    start stopped pinrun -hosts n1 -n 1 sh -c 'kill -STOP $$'
    eventually status_on n1 '.jobs[0].stopped' true
    queue wide 24 -hosts n1,n2 -ppn 12
    end other
    eventually pinrun -hosts n2 -n 12 --when-full fail true
    status_on n2 '.waiting | length' 1
}

@test "a waiter on two hosts that is stopped holds neither, and runs when it is continued" {
    hold full 12 -hosts n3
    start wide "${STOPPABLE[@]}" pinrun -hosts n2,n3 -n 24 -ppn 12 "${HOLD[@]}"
    eventually says wide.err wait
    kill -TSTP "$(cat head.pid)"
    eventually in_state T "$(cat head.pid)"
    end full
    eventually pinrun -hosts n2,n3 -n 24 -ppn 12 --when-full fail true
    status_on n2 '.waiting | length' 1
    kill -CONT "$(cat head.pid)"
    running wide 24
}
