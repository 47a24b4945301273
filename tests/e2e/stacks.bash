# What the tests of stacks share, on one host and on several.
# shellcheck disable=SC2034 # the test files use the variables

SOURCES=$ROOT/tests/programs/stacks
STUCK=$ROOT/tests/mpi/stuck.c

# at FILE WORD: "NAME:LINE" of the line whose comment is that word.
at() {
    echo "${1##*/}:$(grep -nE "(/\*|//|!) $2( \*/)?$" "$1" | cut -d: -f1)"
}

# picture_is FILE: it holds what stdin does, but for pids.
picture_is() {
    same "$(sed -E 's/pid [0-9]+/pid N/' "$1")" "$(cat)"
}

# shows JOB TEXT: the job's stacks are these, but for pids. Ranks may need a moment to get there.
shows() {
    quietly pinctl stacks "$1" && picture_is out <<<"$2"
}

# mentions JOB PATTERN...
mentions() {
    quietly pinctl stacks "$1" && says out "${@:2}"
}

# shows_lines JOB COUNT
shows_lines() {
    quietly pinctl stacks "$1" && has_lines "$2" out
}

# deadlock OTHERS ODD: the picture of `stuck recv`, under these two headings.
deadlock() {
    cat <<END
$1:
    MPI_Barrier
    main at $(at "$STUCK" BARRIER)
$2 (stuck, pid N):
    MPI_Recv
    receive at $(at "$STUCK" RECV)
    exchange at $(at "$STUCK" EXCHANGE)
    main at $(at "$STUCK" MAIN)
END
}
