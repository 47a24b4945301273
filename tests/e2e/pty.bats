#!/usr/bin/env bats
# A rank that has the user's terminal: under pinctl run, which shares it, and under pinrun --pty on
# another host, which relays it. That host is this machine, in a session of its own as under ssh.
# shellcheck disable=SC2016,SC2154 # the shell in tmux expands them; helpers.bash sets the rest

load helpers
load tmux

HERE='pinctl run --cores 1 --'
FAR='pinrun --pty -hosts far'

setup() {
    pin_setup
    printf '#!/bin/sh\nexec setsid -w sh -c "$2"\n' | install /dev/stdin rsh
    export PIN_RSH=$WORK/rsh
    open_shell
}

teardown() {
    echo "${run:+last run: $run}"
    pin_teardown
}

# pid_after WORD: from the line "WORD PID" on the screen.
pid_after() {
    shows "^$1 [0-9]+\$" && awk -v word="$1" '$1 == word { print $2 }' screen
}

shell_child() {
    pgrep -P "$(term display -p '#{pane_pid}')"
}

parent_of() {
    awk '/^PPid/ { print $2 }' "/proc/$1/status"
}

# One that follows the first too closely is taken for its echo.
ends_at_ctrl_c() {
    gone "$1" || ! press C-c
}

# head_with_guard: the id of pinrun, and of its group, once the guard's child has joined that.
head_with_guard() {
    local head
    head=$(shell_child)
    eventually pgrep -g "$head" pin-guard >/dev/null && echo "$head"
}

@test "gdb on rank 1 of 2 stops at a breakpoint and at three interrupts, and the job finishes" {
    debug_rank_1 "$BUILD/tests/mpi/mpich4/probe"
    debug_rank_1 "$BUILD/tests/mpi/openmpi4/probe"
}

@test "an interactive bash has job control, survives Ctrl-C, and gives the job its status" {
    for run in "$HERE" "$FAR"; do
        enter "PS1='inner> ' $run bash --norc -i; echo status \$?"
        shows '^inner>'
        type_line 'sh -c '\''echo child $$; exec sleep 300'\'
        child=$(pid_after child)
        press C-z
        shows 'Stopped +sh -c'
        type_line fg
        eventually alive "$child"
        press C-c
        eventually gone "$child"
        type_line 'echo "job $PIN_RANK"; exit 7'
        shows '^job 0' '^status 7'
        lacks screen 'no job control'
    done
}

@test "a shell that suspends itself has the terminal again after fg" {
    for run in "$HERE" "$FAR"; do
        enter "PS1='inner> ' $run bash --norc -i"
        type_line suspend
        shows 'Stopped .*bash --norc'
        type_line 'fg; echo status $?'
        eventually shown_times 1 '^inner> *$'
        type_line 'echo "job $PIN_RANK"; exit'
        shows '^job 0' '^status 0'
    done
}

@test "Ctrl-Z stops a script with its job; in the background it waits for the terminal until fg" {
    echo 'echo rank $$; read -r word; echo "read $word"' >reader
    for run in "$HERE" "$FAR"; do
        enter "sh -c '$run sh reader; echo status \$?'"
        rank=$(pid_after rank)
        press C-z
        shows Stopped
        eventually in_state T "$rank"
        type_line 'bg; echo "shell $((6 * 7))"'
        shows '^shell 42'
        if [[ $run == "$HERE" ]]; then
            type_line 'wait; echo "stopped $((1 + 1))"'
            shows '^stopped 2'
        fi
        type_line 'echo "going $((1 + 1))"; fg'
        shows '^going 2'
        type_line this
        shows '^read this' '^status 0'
    done
}

@test "Ctrl-Z stops the ranks without the terminal too, and fg continues them" {
    enter "pinrun -n 2 --pty=1 sh -c 'echo rank\$PIN_RANK \$\$; exec sleep 300'"
    ranks=("$(pid_after rank0)" "$(pid_after rank1)")
    press C-z
    shows Stopped
    eventually in_state T "${ranks[@]}"
    type_line 'fg; echo status $?'
    eventually alive "${ranks[@]}"
    press C-c
    eventually gone "${ranks[@]}"
}

@test "SIGTSTP and SIGCONT to pinrun alone stop and continue the rank that has the terminal" {
    for run in "$HERE" "$FAR"; do
        enter "$run sh -c 'echo rank \$\$; exec sleep 300'"
        rank=$(pid_after rank)
        head=$(shell_child)
        kill -TSTP "$head"
        eventually in_state T "$rank" "$head"
        kill -CONT "$head"
        eventually alive "$rank"
        kill -TERM "$head"
        eventually gone "$rank" "$head"
    done
}

@test "--get-stack-traces gets in the way of neither Ctrl-Z nor a debugger" {
    enter "pinctl run --cores 1 --get-stack-traces -- sh -c 'echo ready; read -r word'"
    shows '^ready'
    press C-z
    shows Stopped
    type_line 'echo "going $((1 + 1))"; fg; echo status $?'
    shows '^going 2'
    type_line this
    shows '^status 0'
    enter "pinrun --get-stack-traces --pty --tool '0:gdb -q -nx -batch -ex run --args' true"
    shows 'exited normally'
}

@test "with no shell to continue it, Ctrl-Z does not stop the job for good" {
    term new-window pinctl run --cores 1 -- sh -c 'echo ready; read -r word; echo "$word" >word'
    shows '^ready'
    press C-z
    type_line this
    eventually says word this
}

@test "each Ctrl-C reaches the command once and kills nothing, while kill still ends the job" {
    for run in "$HERE" "$FAR"; do
        rm -f stop
        enter "$run $BUILD/tests/programs/listener; echo status \$?"
        pid_after 0
        for count in 1 2 3; do
            press C-c
            eventually shown_times "$count" 'got INT'
        done
        kill -INT "$(shell_child)"
        eventually shown_times 4 'got INT'
        touch stop
        shows '^0 done' '^status 0'
        shown_times 4 'got INT'
    done
}

@test "a signal to pinctl run reaches a wrapper's child once, also through a second pinctl run" {
    enter "$HERE $HERE bash -c 'trap : USR1; $BUILD/tests/programs/listener; :'; echo status \$?"
    rank=$(pid_after 0)
    head=$(shell_child)
    kill -USR1 "$head"
    shows 'got USR1'
    kill -TERM "$head"
    shows 'got TERM'
    touch stop
    shows '^status 143'
    shown_times 2 got
}

@test "a signal to the whole group reaches each rank once, and one to pinrun after it does too" {
    for run in "$HERE" "pinrun --pty -n 2"; do
        rm -f stop
        enter "$run $BUILD/tests/programs/listener; echo status \$?"
        pid_after 0
        [[ $run == "$HERE" ]] || pid_after 1
        head=$(head_with_guard)
        # USR2 follows each, to show that nothing more is on its way.
        for count in 1 2; do
            kill -USR1 -- "-$head"
            eventually shown_times "$count" '0 got USR1'
            kill -USR2 "$head"
            eventually shown_times "$count" '0 got USR2'
        done
        kill -USR1 "$head"
        eventually shown_times 3 '0 got USR1'
        kill -TERM -- "-$head"
        shows '0 got TERM'
        kill -USR2 "$head"
        eventually shown_times 3 '0 got USR2'
        [[ $run == "$HERE" ]] || shows '1 got TERM' '1 got USR1'
        touch stop
        shows '^status'
        shown_times 1 '0 got TERM'
        shown_times 3 '0 got USR1'
    done
}

@test "a solver has time to save when a signal to the group kills its wrapper before pinrun acts" {
    enter "$HERE bash -c '$BUILD/tests/programs/listener >log 2>&1 & echo rank \$\$; wait'"
    rank=$(pid_after rank)
    eventually says log '^0 [0-9]+'
    head=$(head_with_guard)
    kill -STOP "$head"
    kill -TERM -- "-$head"
    eventually test ! -e "/proc/$rank"
    kill -CONT "$head"
    shows 'killed by signal 15'
    touch stop
    eventually gone "$head"
    says log '0 got TERM' '0 done'
}

@test "with redirected input, Ctrl-C reaches the command once and a second one kills it" {
    enter "$HERE $BUILD/tests/programs/listener </dev/null"
    rank=$(pid_after 0)
    head=$(head_with_guard)
    press C-c
    shows 'got INT'
    kill -USR2 "$head"
    shows 'got USR2'
    shown_times 1 'got INT'
    eventually ends_at_ctrl_c "$rank"
    shows 'killed by signal 9'
}

@test "pinctl run waits for a script's children that write to the terminal, and for no others" {
    cat >job <<'END'
(until [ -e stop ]; do sleep 0.05; done; echo late; exec sleep 300 >/dev/null 2>&1) &
echo "child $!"
END
    enter "$HERE sh job; echo status \$?"
    child=$(pid_after child)
    shows "waiting for what holds the output .*pid $child"
    lacks screen status
    touch stop
    shows '^late' '^status 0'
    kill "$child"
    enter "$HERE bash --norc -ic 'sleep 300 & echo child \$!'; echo status \$?"
    shows '^status 0'
    kill "$(pid_after child)"
}

@test "--report follows the command's output at a terminal, and pipelines end as anywhere" {
    enter "pinctl run --cores 1 --report -- tty; $HERE yes | $HERE head -1; echo \${PIPESTATUS[@]}"
    shows '^/dev/pts/' '^RANK +HOST' '^y$' '^141 0$'
}

@test "a launcher inside pinctl run still kills its ranks at the second Ctrl-C" {
    enter "$HERE pinrun $BUILD/tests/programs/listener; echo status \$?"
    rank=$(pid_after 0)
    press C-c
    shows 'got INT'
    eventually ends_at_ctrl_c "$rank"
    shows 'killed by signal 9'
}

@test "--timeout ends a shell with its jobs, and the script around it has the terminal again" {
    enter "sh -c 'pinctl run --cores 1 --timeout 1 --kill-after 0 -- bash --norc -ic \
\"sleep 300; :\"; echo status \$?; read -r word; echo read \$word'"
    shows '^status 124'
    type_line this
    shows '^read this'
}

@test "a job that a script has put in the background leaves the script's settings alone" {
    echo 'touch started; until [ -e stop ]; do sleep 0.05; done' >job
    enter "sh -c '$HERE sh job & until [ -e started ]; do sleep 0.05; done; \
stty -echo; touch stop; wait; stty -a; stty echo'"
    shows ' -echo '
}

@test "a Ctrl-C that kills the command also ends the loop around it" {
    enter "bash -c 'for i in 1 2; do $HERE sh -c \"echo round \$i; exec sleep 300\"; done'"
    shows '^round 1'
    press C-c
    type_line 'echo status $?'
    shows '^status 130'
    lacks screen 'round 2'
}

@test "the command sees the terminal's size and each change of it" {
    echo 'trap "stty size" WINCH; stty size; until [ -e stop ]; do sleep 0.05; done' >sizes
    for run in "$HERE" "$FAR"; do
        rm -f stop
        term resize-window -x 120 -y 50
        enter "$run sh sizes; echo status \$?"
        shows '^50 120$'
        term resize-window -x 100 -y 40
        shows '^40 100$'
        touch stop
        shows '^status 0'
    done
}

@test "each redirected stream stays as it is, and /dev/tty works beside them" {
    echo 'for fd in 0 1 2; do [ -t $fd ] && found=$found$fd; done; echo "ttys $found." >/dev/tty' >ttys
    echo 'printf "word? " >/dev/tty; read -r word </dev/tty; cat; echo "$word" >&2' >asks
    for run in "$HERE" "$FAR"; do
        enter "$run sh ttys; $run sh ttys <ttys; $run sh ttys >out; $run sh ttys 2>err"
        shows '^ttys 012\.' '^ttys 12\.' '^ttys 02\.' '^ttys 01\.'
        enter "printf 'a\\003\\r\\n' | $run sh asks >out 2>err; echo status \$?"
        shows '^word\?'
        type_line secret
        shows '^status 0'
        printf 'a\003\r\n' | cmp - out
        echo secret | cmp - err
    done
}

@test "an editor can be suspended, and saves what was typed before and after" {
    for run in "$HERE" "$FAR"; do
        rm -f text
        enter true
        type_line "$run vi -u NONE -n text"
        shows '^~'
        type_line 'ione'
        press Escape
        type_line :stop
        shows 'Stopped .* vi'
        type_line 'fg; echo status $?'
        shows '^~'
        type_line 'itwo'
        press Escape
        type_line :wq
        shows '^status 0'
        same "$(xargs <text)" 'one two'
    done
}

@test "why a job was ended is on the screen once, also after an editor has had that" {
    for run in "" "-hosts far"; do
        enter true
        type_line "pinrun --pty $run -n 1 vi -u NONE -n : -n 1 sh -c \
'until [ -e stop ]; do sleep 0.05; done; exit 3'"
        shows '^~'
        touch stop
        shows '^Vim: Finished' 'pinrun: rank 1 .* status 3'
        rm stop
        enter "pinrun --pty $run --timeout 0.1 sleep 300; echo status \$?"
        shows '^status 124'
        shown_times 1 'past its --timeout'
    done
}

@test "megabytes reach the screen from another host, and a long paste reaches the rank" {
    seq 20000 >pasted
    type_line "$FAR sh -c 'seq 400000; stty -echo; echo ready; cat >got'; echo status \$?"
    shows '^400000$' '^ready'
    term load-buffer pasted
    term paste-buffer
    press C-d
    shows '^status 0'
    cmp pasted got
}

@test "a program that cannot start leaves the terminal working" {
    printf '#!/no/such/shell\n' | install /dev/stdin broken
    for run in "$HERE" "$FAR"; do
        enter "$run ./broken; echo status \$?"
        shows '^pinrun: .*interpreter' '^status 127'
    done
}

@test "a pager works inside the job, and behind it in a pipeline" {
    for line in "$HERE less rsh" "$FAR less rsh" "$HERE cat rsh | less"; do
        enter true
        type_line "LESS=-X $line; printf '\\nstatus %d\\n' \$?"
        shows '^exec setsid' 'END'
        press q
        shows '^status 0'
    done
}

@test "Ctrl-C ends the wait for cores, and what is typed during the wait reaches the command" {
    for run in "$HERE" "$FAR"; do
        hold full 12
        enter "$run true"
        shows waiting
        press C-c
        enter "$run sh -c 'tr a-z A-Z; echo end'"
        shows waiting
        type_line early
        press C-d
        end full
        shows '^EARLY' '^end'
    done
}

@test "what is typed during pinctl run, and not read, is left for the shell" {
    enter "$HERE sh -c 'echo ready; until [ -e stop ]; do sleep 0.05; done'"
    shows '^ready'
    type_line 'echo "next $((1 + 1))"'
    touch stop
    shows '^next 2'
}

@test "the terminal comes back as it was, whichever of the job's processes is killed" {
    cat >job <<'END'
before=$(stty -g)
"$@" bash --norc -ic 'stty raw -echo; printf "rank $$\r\n"; sleep 300; :'
until [ -e stop ]; do sleep 0.05; done
[ "$(stty -g)" = "$before" ] && echo restored
END
    is_cooked() {
        stty -a <"$(term display -p '#{pane_tty}')" | grep -q ' icanon'
    }
    for run in "$HERE" "$FAR"; do
        for victim in rank agent head; do
            rm -f stop
            enter "sh job $run"
            rank=$(pid_after rank) && agent=$(parent_of "$rank")
            script=$(shell_child) && head=$(pgrep -P "$script")
            kill -KILL "${!victim}"
            eventually gone "$rank" "$agent" "$head"
            eventually is_cooked
            eventually has_ps_state '\+' "$script"
            touch stop
            shows '^ *restored'
        done
    done
}

@test "no process of a shell outlives the kill of all of pinrun's own" {
    for run in "$HERE" "$FAR"; do
        enter "$run bash --norc -i"
        type_line 'trap "" HUP; echo; sleep 300 & (sleep 300 & echo orphan $!); echo child $!; echo rank $$'
        rank=$(pid_after rank) && agent=$(parent_of "$rank")
        victims=("$agent" "$(parent_of "$agent")")
        kill -STOP "${victims[@]}"
        kill -KILL "${victims[@]}"
        eventually gone "$rank" "$(pid_after child)" "$(pid_after orphan)"
        enter true
    done
}

@test "a stopped job ends when its terminal closes, even if the shell was killed" {
    enter "$HERE sh -c 'echo rank \$\$; exec sleep 300'"
    rank=$(pid_after rank)
    press C-z
    shows Stopped
    kill -KILL "$(term display -p '#{pane_pid}')"
    all_clear
}

@test "pinctl run keeps its command in the session, where batch systems look for it" {
    enter "$HERE sh -c 'echo session \$(ps -o sid= -p \$\$); tty'"
    same "$(pid_after session)" "$(term display -p '#{pane_pid}')"
    shows "^$(term display -p '#{pane_tty}')\$"
}

@test "what a rank with a pty leaves running is ended in a batch job, which could not find it" {
    echo far >nodes
    enter "PBS_JOBID=1.a PBS_NODEFILE=nodes $FAR -launcher rsh -launcher-exec ./rsh sh -c \
'trap \"\" HUP; sleep 300 >/dev/null 2>&1 & echo child \$!'; echo status \$?"
    shows '^status 0' 'ending what the ranks left running'
    gone "$(pid_after child)"
}

@test "other ranks' lines and Pin's messages start at the margin of a raw terminal" {
    echo 'if [ $PIN_RANK = 1 ]; then stty raw; touch raw; exec sleep 300; fi
        until [ -e raw ]; do sleep 0.05; done; echo one; echo two; exit 3' >job
    for run in localhost far; do
        rm -f raw
        enter "pinrun -hosts $run -n 2 --pty=1 sh job; echo status \$?"
        shows '^one' '^two' '^pinrun: rank 0 .* status 3' '^status 3'
    done
}

@test "redirected input goes to rank 0 while another rank has the keyboard" {
    enter "echo piped | pinrun -n 2 --pty=1 sh -c 'read -r word; echo \"\$PIN_RANK \$word\"'"
    shows '^0 piped'
    type_line typed
    shows '^1 typed'
}

@test "without a terminal --pty warns, and pinctl run does not" {
    exits 0 setsid -w pinrun --pty echo ran
    one_message err 'pty is ignored' 'ssh -t'
    says out ran
    quietly setsid -w pinctl run --cores 1 -- true
}

@test "the history has a command that Ctrl-C ended at its terminal as interrupted" {
    for run in "$HERE" "$FAR"; do
        enter "$run sh -c 'echo rank \$\$; exec sleep 300'"
        pid_after rank
        head=$(shell_child)
        press C-c
        eventually gone "$head"
    done
    same "$(pinctl history --json | jq -c '[.jobs[].cause]')" '["interrupted","interrupted"]'
}
