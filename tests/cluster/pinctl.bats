#!/usr/bin/env bats
# pinctl's commands with --hosts.
# shellcheck disable=SC2016,SC2154 # helpers.bash sets the variables

load helpers

@test "drain and resume change the named hosts, pass the reason as text, and go on after a failure" {
    local reason='$(touch ran); "hot" : {} -n'
    hold job 12 -hosts n3
    exits 1 pinctl drain 2-3 --hosts 'n[2-3],nowhere' --reason "$reason"
    says err '^pinctl: n3: job .* keeps its cores' '^pinctl: nowhere: '
    has_lines 2 err
    status_on n1 .drains '[]'
    status_on n2 '.drains[] | .cpus + .reason' "2-3$reason"
    status_on n3 '.drains[] | .cpus + .reason' "2-3$reason"
    quietly pinctl resume --hosts n2,n3 2-3
    status_on n2 .drains '[]'
    status_on n3 .drains '[]'
    exits 1 pinctl drain 99 --hosts n1,n2
    says err '^pinctl: n1: there is no CPU 99' '^pinctl: n2: there is no CPU 99'
}

@test "doctor --hosts has each host's findings, and fails if one has any or cannot be reached" {
    quietly pinctl doctor --hosts n1,n2
    same "$(<out)" $'n1: nothing wrong found\nn2: nothing wrong found'
    exits 1 pinctl doctor --hosts n2,nowhere
    says out '^n2: nothing wrong' '^nowhere is unreachable'
    start job pinrun -hosts n2 sh -c 'kill -STOP $$'
    eventually status_on n2 '.jobs[].stopped' true
    exits 1 pinctl doctor --hosts n1,n2 --json
    same "$(jq -c '[.version, (.hosts[] | .host, [.findings[].kind])]' out)" '[1,"n1",[],"n2",["stopped"]]'
}
