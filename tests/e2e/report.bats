#!/usr/bin/env bats
# --report and --mem-limit.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

# Runs until it has had so many hundredths of a second of CPU time, however busy the machine is.
BURN='until read -ra stat </proc/$BASHPID/stat && ((stat[13] + stat[14] >= $1)); do
    for ((i = 0; i < 2000; i++)); do :; done
done'

# Holds as many MiB as its argument says, until it is killed.
HOARD='import sys, time; hoard = b"x" * (int(sys.argv[1]) << 20); time.sleep(300)'

@test "the report has a row for each rank, after the ranks' own output" {
    exits 0 pinrun -n 2 --cpus-per-rank 2 --report sh -c 'printf unfinished >&2'
    empty out
    says err '^RANK +HOST +CPUS +ELAPSED +USER +SYSTEM +WAITING +SWITCHES +MEMORY$' \
        '^0 .* 0-1 .*[0-9]s .* MiB$' '^1 .* 6-7 '
}

@test "a failed job has its report too, and keeps its status" {
    exits 3 pinrun -n 2 --report sh -c 'exit 3'
    says err 'exited with status 3' '^0 ' '^1 '
    lacks err 'Nothing stands out'
    exits 3 pinrun --report=report.json sh -c 'exit 3'
    same "$(jq .status report.json)" 3
}

@test "the report summarises many ranks, but its file has them all" {
    exits 0 pinrun -n 40 --oversubscribe --report true
    says err '^least ' '^median ' '^most ' 'of 40 ranks'
    (($(wc -l <err) < 20))
    quietly pinrun -n 40 --oversubscribe --report=report.json true
    same "$(jq -c '[.version, [.ranks[].rank] == [range(40)]]' report.json)" '[1,true]'
}

@test "the report's figures are those of the rank and of its children" {
    quietly pinrun --report=report.json -n 1 true : \
        -n 1 bash -c "($BURN); python3 -c 'b\"x\" * (200 << 20)'; exit" - 40
    jq -e '.ranks | map(.user_ms + .system_ms) | .[0] < 100 and .[1] >= 400' report.json
    jq -e '.ranks | map(.peak_bytes / 1048576) | .[0] < 50 and .[1] >= 200' report.json
    same "$(jq -c '[.remarks[] | select(.kind == "memory" or .kind == "straggler") | .rank]' report.json)" '[1,1]'
}

# bats test_tags=alone
@test "the report shows that a rank with more busy threads than CPUs waits, and says why" {
    real_machine
    exits 0 pinrun --bind-to hwthread --report bash -c "($BURN) & ($BURN); wait" - 40
    says err '^Rank 0 .* waited [0-9]+ % .* 2 threads busy on 1 CPU; use --cpus-per-rank 2'
}

# bats test_tags=alone
@test "the report does not blame a thread that is busy for a moment for a neighbour's work" {
    real_machine
    local cpu=${cores[0]%%[,-]*}
    start neighbour taskset -c "$cpu" sh -c 'while :; do :; done'
    exits 0 pinrun --cpu-list "$cpu" --when-full share --report \
        bash -c "(set 3; $BURN) & ($BURN); wait" - 80
    says err "^Rank 0 .* waited [0-9]+ % .* other work took CPU $cpu,"
}

@test "a report that cannot be written is refused before the job runs, and an old one is kept" {
    exits 125 pinrun --report=missing/report.json touch ran
    one_message err 'missing/report.json: No such file'
    [[ ! -e ran ]]
    echo old >report.json
    exits 127 pinrun --report=report.json ./missing
    same "$(<report.json)" old
    exits 125 pinrun --report=/dev/full true
    one_message err 'No space left'
}

@test "--mem-limit ends the job, naming the rank, its size and its growth" {
    exits 137 pinrun --mem-limit 100M -n 1 sleep 300 : -n 1 python3 -c "$HOARD" 150
    one_message err 'rank 1 .*--mem-limit of 100 MiB: it holds 1[0-9][0-9] MiB, growing by [0-9.]+ [MG]iB a second'
    all_clear
}

@test "--mem-limit is for a rank and its children together, and for each rank apart" {
    exits 137 pinrun --mem-limit 100M sh -c 'python3 -c "$1" 60 & python3 -c "$1" 60' - "$HOARD"
    says err 'rank 0 .*--mem-limit'
    exits 124 pinrun --mem-limit 100M --timeout 0.6 -n 2 python3 -c "$HOARD" 60
    one_message err timeout
}

@test "--mem-limit counts a rank's orphans, in its process group or not" {
    for wrapper in 'env -u PIN_JOB' setsid; do
        exits 137 pinrun --mem-limit 100M --timeout 10 -n 1 sleep 300 : \
            -n 1 sh -c '($2 python3 -c "$1" 150 & echo $! >orphan); sleep 300' - "$HOARD" "$wrapper"
        says err 'rank 1 .*--mem-limit'
        gone "$(<orphan)"
    done
    all_clear
}

# keeps_open FILE NAME: the job's agent holds that file in /proc of its last rank.
keeps_open() {
    [[ $(find "/proc/$(agent_of "$2")/fd" -lname "/proc/$(pids_of "$2" | tail -n 1)/$1") ]]
}

# Counts an agent's reads, as a clock that runs only while it looks at its ranks.
reads_of() {
    awk '/^syscr/ { print $2 }' "/proc/$1/io"
}

has_read() {
    (($(reads_of "$1") >= $2))
}

@test "--mem-limit catches a child or an orphan that starts long after its rank, whatever the limit on open files" {
    mkfifo go
    for case in '1024 ' '1024 setsid -f' '64 '; do
        start job prlimit --nofile="${case%% *}" pinrun --mem-limit 100M -n 2 sh -c '
            echo "$PIN_RANK $$"; [ "$PIN_RANK" = 1 ] || exec sleep 300
            read -r _ <go; $2 python3 -c "$1" 150; exec sleep 300' - "$HOARD" "${case#* }"
        running job 2
        agent=$(agent_of job)
        eventually has_read "$agent" $(($(reads_of "$agent") + 50))
        [[ $case == 64* ]] || eventually keeps_open statm job
        echo >go
        finishes 137 job
        says job.err 'rank 1 .*--mem-limit'
    done
}

@test "--mem-limit counts memory that a rank has in common with its children once" {
    quietly pinrun --mem-limit 100M python3 -c 'import os, time
hoard = b"x" * (60 << 20)
for _ in range(100):
    os.system(":")
if os.fork() == 0:
    time.sleep(0.4)
    os._exit(0)
os.wait()'
}

@test "a rank that someone killed is not said to have lacked memory" {
    exits 137 pinrun sh -c 'kill -KILL $$'
    one_message err 'killed by signal 9'
}
