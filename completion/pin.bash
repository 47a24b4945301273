# Bash completion for pinrun, pinctl and pind. It knows no option or command by itself: it reads
# them from the program's --help, which is printed from the tables that the parsers use.
# shellcheck shell=bash

# _pin_grammar PROGRAM [COMMAND]: prints a line for each option, with the values that follow it
# (as the help names them), and for each of pinctl's commands. Indented lines are usage up to a gap
# of two blanks, except those indented by just six, where pinctl says what a command does.
_pin_grammar() {
    "$@" --help 2>/dev/null | awk -v command="${2-}" '
        /^  pinctl [a-z]/ && !command { if (!listed[$2]++) print $2; next }
        /^  pinctl -/ && command { next }
        !/^  (-|pinctl)/ && !(command && /^        +[[(]/) { next }
        {
            sub(/^ +/, ""); sub(/  .*/, ""); sub(/\[=[A-Z]+\]/, ""); gsub(/[[(,]/, " ")
            gsub(/[])]/, " | ")
            for (i = 1; i <= NF; i++) {
                if ($i !~ /^--?[A-Za-z]/)
                    continue
                for (at = i; $1 != "pinctl" && !command && $(at + 1) ~ /^-/;)
                    at++
                values = ""
                while ($(++at) ~ /^[A-Za-z]/)
                    values = values " " $at
                print $i values
            }
            for (i = 3; $1 == "pinctl" && $i ~ /^[a-z]/; i++)
                print "operand" i - 2, $i
        }'
}

# _pin_choices VALUE: for a value such as wait|fail|share or FILE.
_pin_choices() {
    case $1 in
    DIR | DIRS | FOLDER) echo folders ;;
    *FILE | XML*) echo files ;;
    PROGRAM) echo programs ;;
    USER) echo users ;;
    *) echo words && tr '|' '\n' <<<"$1" | grep '^[a-z]' ;;
    esac
}

# _pin_candidates PROGRAM WORD...: the last word is the one being typed. Prints what may stand
# there: files, folders, programs, users, or "words" and then these, one a line.
_pin_candidates() {
    local program=("$1") grammar values=() operands=0 runs='' word=${*: -1}
    shift
    [[ ${program[0]##*/} == pinctl ]] || [[ ${program[0]##*/} == pind ]] || runs=yes
    if [[ ${program[0]##*/} == pinctl && $# -gt 1 && $1 != -* ]]; then
        program+=("$1")
        shift
    fi
    grammar=$(_pin_grammar "${program[@]}")
    for (( ; $# > 1; )); do
        if ((${#values[@]})); then
            values=("${values[@]:1}")
        elif [[ $1 == -- || ($1 == : && $runs) ]]; then
            runs=$1 operands=0
        elif [[ $1 == -* && ! ($runs && $operands -gt 0) ]]; then
            read -ra values < <(awk -v name="$1" '$1 == name { $1 = ""; print; exit }' <<<"$grammar")
        else
            operands=$((operands + 1))
        fi
        shift
    done
    [[ $word != -*=* ]] ||
        read -ra values < <(awk -v name="${word%%=*}" '$1 == name { print $2 ? $2 : "FILE" }' <<<"$grammar")

    if [[ $runs ]] && ((operands > 0)); then
        echo files
    elif ((${#values[@]})); then
        _pin_choices "${values[0]}"
    elif [[ $word == -* && $runs != -- ]]; then
        echo words && awk '/^-/ { print $1 }' <<<"$grammar"
    elif [[ $runs ]]; then
        echo programs
    else
        _pin_choices "$(awk -v name="operand$((operands + 1))" \
            'NF == 1 && !/^-/ || $1 == name { printf "%s|", $NF }' <<<"$grammar")"
    fi
}

# Bash splits words at = and : as well, so COMP_WORDS is of no use.
_pin_complete() {
    local line=${COMP_LINE:0:COMP_POINT} words answer
    # shellcheck disable=SC2162 # a backslash does escape a blank here
    read -a words <<<"${line}x"
    words[-1]=${words[-1]%x}
    words[0]=${words[0]/#\~\//$HOME/}
    mapfile -t answer < <(_pin_candidates "${words[@]}")
    COMPREPLY=()
    case ${answer[0]} in
    files) compopt -o default ;;
    folders) compopt -o dirnames ;;
    users) mapfile -t COMPREPLY < <(compgen -u -- "$2") ;;
    programs) compopt -o default -o filenames && mapfile -t COMPREPLY < <(compgen -c -- "$2") ;;
    words) mapfile -t COMPREPLY < <(compgen -W "${answer[*]:1}" -- "$2") ;;
    esac
}

complete -F _pin_complete pinrun mpiexec.pin pinctl pind
