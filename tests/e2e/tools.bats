#!/usr/bin/env bats
# Tools before some ranks' programs: --tool, and Intel MPI's -gtool.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers
load dialects

# The tools a, b and c note their names and arguments, which the program prints.
setup() {
    pin_setup
    install /dev/stdin a <<'END'
#!/bin/sh
export TOOLS="$TOOLS${0#./}"
until [ "${1##*/}" = program ]; do TOOLS="$TOOLS[$1]" && shift; done
exec "$@"
END
    cp a b && cp a c
    printf '#!/bin/sh\necho "$PMI_RANK=$TOOLS$*"\n' | install /dev/stdin program
}

# prints EXPECTED COMMAND...
prints() {
    exits 0 "${@:2}" && same "$(sort out | paste -sd' ')" "$1"
}

@test "each rank gets the first tool that names it, in whichever segment it is" {
    prints '0=a 1=b 2=a 3=ax 4=cx' pinrun --tool 0,2-3:./a --tool '1-2: ./b' --tool all:./c \
        -n 3 ./program : -n 2 ./program x
    prints '0= 1=a' pinrun -n 2 --tool 1:./a program
    prints '0=x 1=ax' pinrun --sweep @<(echo x) -n 2 --tool 1:./a ./program {}
}

@test "a tool's words are quoted as in a shell, and nothing in them is expanded" {
    prints '0=a[x y][$HOME][*][i:j]["][]' pinrun --tool '0:./a "x y" $HOME * i:j \" '"''" ./program
}

@test "a rank under a tool has the variables that its program would have had" {
    printf '#!/bin/sh\nenv >"tool$PIN_RANK"; exec "$@"\n' | install /dev/stdin tool
    for probe in "$BUILD"/tests/mpi/{openmpi4,mpich4}/probe; do
        hash=$(basename "${probe%/*}")
        start "$hash" pinrun -n 2 --tool 1:./tool "$probe" hold "stop$hash"
        running "$hash" 2
        tr '\0' '\n' <"/proc/$(pids_of "$hash" | head -n 1)/environ" >plain
        touch "stop$hash"
        finishes 0 "$hash"
        settings='^(OMPI|UCX|MPIR|GFORTRAN|PYTHON|HWLOC)[A-Za-z0-9_]*='
        same "$(grep -E "$settings" tool1 | grep -v _RANK= | sort)" \
            "$(grep -E "$settings" plain | grep -v _RANK= | sort)"
    done
}

@test "an MPI program works behind a tool that closes descriptors" {
    printf '#!/usr/bin/python3\nimport subprocess, sys\nsys.exit(subprocess.call(sys.argv[1:]))\n' |
        install /dev/stdin tool
    quietly pinrun -n 2 --tool 1:./tool "$BUILD/tests/mpi/mpich4/probe"
    says out 'rank 0 of 2' 'rank 1 of 2'
}

@test "a missing tool is named before the job waits for cores" {
    hold full 12
    exits 127 pinrun -n 2 --tool 1:no-such-tool ./program
    one_message err "'no-such-tool' not found"
}

@test "a tool that ends without running the MPI program is named, with --pty as the cure" {
    exits 1 pinrun -n 2 --tool '1:gdb -q -nx --args' "$BUILD/tests/mpi/mpich4/probe"
    says err 'rank 1 .*without calling MPI_Init.*gdb must run the program.*--pty=1'
}

@test "an option's value that is taken for the program gets the advice to write an equals sign" {
    exits 127 pinrun -n 2 --pty 1 ./program
    one_message err "'1' not found" 'write --pty=1$'
    touch old.json
    exits 126 pinctl run --cores 1 --report old.json -- true
    says err 'write --report=old.json$'
    exits 127 pinrun --report -n 1 ./typo argument
    lacks err 'as a value'
}

@test "-gtool, -gtoolfile and I_MPI_GTOOL choose the tools that Intel's own launcher does" {
    printf '# tools\n./b:1\n\n./c:2;./a:2\n' >file
    launchers=(pinrun ${PIN_TEST_MPI_ROOT:+"$PIN_TEST_MPI_ROOT/intel/bin/mpiexec.hydra"})
    for launcher in "${launchers[@]}"; do
        prints '0=a 1=b[x:y]["z"] 2=a' "$launcher" -gtool './b x:y "z":1,7 ; ./a:all;' -n 3 ./program
        prints '0=a 1= 2=' "$launcher" -gtool ./a:0=exclusive -gtoolfile file -n 3 ./program
        I_MPI_GTOOL=./a:0 prints '0= 1=b 2=c' "$launcher" -gtoolfile file -n 3 ./program
        I_MPI_GTOOL=./a:0-1 prints '0=a 1=a 2=' "$launcher" -n 3 ./program
    done
    printf '\xef\xbb\xbf./b:1\r\n\t./c:0\r\n' >file
    prints '0=c 1=b' pinrun -gtoolfile file -n 2 ./program
}

@test "tools and terminals that cannot be had are refused, with what to write instead" {
    refused 'RANKS:COMMAND' --tool gdb true
    refused 'as in 3 or 0,4-7' --tool 2-1:gdb true
    refused 'name a command' --tool '0: ' true
    refused 'not closed' --tool '0:gdb "x' true
    refused 'tool names rank 2, but the last rank is 1' -n 2 --tool 0,2:env true
    refused 'pty names rank 2, but the last rank is 1' -n 2 --pty=2 true
    refused 'for one rank' --pty=0,1 true
    refused 'without --sweep' --pty --sweep 1..2 true
    exits 125 pinrun --pty --detach true
    one_message err 'drop --pty'
    refused 'valgrind:0' -gtool gdb true
    refused 'attach.*--pty=3' -gtool gdb:0=attach true
    refused 'node-wide.*leave it out' -gtool vtune:all=exclusive,node-wide true
    refused 'name only ranks' -gtool vtune:0@hsw true
    echo vtune >file
    refused 'file:1' -gtoolfile file true
}
