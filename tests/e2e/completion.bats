#!/usr/bin/env bats
# Shell completion, as installed.
# shellcheck disable=SC2154 # helpers.bash sets the variables

load helpers
load tmux

SHARE=$BATS_FILE_TMPDIR/share

setup_file() {
    without_sanitizers
    env -u MAKEFLAGS -u MAKELEVEL -u DESTDIR \
        make -s -C "$ROOT" BUILD="$BUILD" install PREFIX="$BATS_FILE_TMPDIR"
}

candidates() {
    bash -c '. "$0" && _pin_candidates "$@"' "$SHARE/bash-completion/completions/$1" "$@"
}

# offers EXPECTED WORD...
offers() {
    same "$(candidates "${@:2}" | xargs)" "$1"
}

# tab TYPED RESULT
tab() {
    term send-keys C-u
    term send-keys -l -- "$1"
    term send-keys Tab
    shows "^\\$ $2"
}

completes_at_a_terminal() {
    touch 'hosts of mine'
    tab 'pinctl dra' 'pinctl drain$'
    tab 'pinctl drain 3 --r' 'pinctl drain 3 --reason$'
    tab 'pinrun -H a:2 --when-full=sh' 'pinrun -H a:2 --when-full=share$'
    tab 'pinrun -f hos' 'pinrun -f hosts\\ of\\ mine$'
    tab 'pinrun -n 2 pinct' 'pinrun -n 2 pinctl$'
    tab 'pind --slot t' 'pind --slot thread$'
}

@test "completion offers every option in a program's help, and every command of pinctl" {
    for program in pinrun pind; do
        same "$(candidates $program - | sed 1d | sort)" \
            "$($program --help | grep '^  -' | sed 's/^  //; s/  .*//' |
                grep -Eo -- '(^| )-[-A-Za-z]+' | tr -d ' ' | sort)"
    done
    mapfile -t commands < <(candidates pinctl '' | sed 1d)
    same "${commands[*]}" "$(pinctl --help | awk '/^  pinctl [a-z]/ { print $2 }' | uniq | xargs)"
    for command in "${commands[@]}"; do
        same "$(candidates pinctl "$command" - | sed 1d | sort -u)" \
            "$(pinctl "$command" --help | grep -Ev '^      [A-Z]|pinctl -' | grep -Po -- '--[a-z-]+|(?<=\[)-[a-z]' | sort -u)"
    done
    no_daemon
}

@test "what completion offers depends on the words before" {
    offers 'words wait fail share' pinctl run --when-full ''
    offers 'words all none' pinrun -s ''
    offers 'words torque openpbs slurm check' pinctl hook ''
    offers 'words begin enter end' pinctl hook slurm ''
    offers 'words --dry-run --watch' pinctl repin --watch -
    offers users pinctl reserve 1.n --user ''
    offers programs pinctl run --cores 2 -- ''
    offers files pinctl run --cores 2 -- ls -
    offers folders pinrun -wdir ''
    offers words pinrun -genv NAME ''
    offers programs pinrun -genv NAME value --report --timeout=3 ''
    offers files pinrun --report=
    offers files pinrun -n 2 solver -n -
    offers programs pinrun solver -x : -n 2 ''
}

@test "bash completes at a terminal" {
    open_terminal 80 5 bash --rcfile "$SHARE/bash-completion/completions/pinctl" -i
    type_line "PS1='\$ '"
    shows '^\$$'
    completes_at_a_terminal
}

@test "zsh completes at a terminal" {
    command -v zsh >/dev/null || skip "needs zsh"
    open_terminal 80 5 zsh -f
    type_line "fpath+=$SHARE/zsh/site-functions; autoload compinit; compinit -uD; PS1='\$ '; echo \$((6*7))"
    shows '^42'
    completes_at_a_terminal
}
