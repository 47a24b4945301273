#!/usr/bin/env bats
# Real launches through the links: build systems, the module file and the output options.
# shellcheck disable=SC2016,SC2154 # ranks expand their own variables; helpers.bash sets the rest

load helpers

SPEAK=(sh -c 'echo "out $PIN_RANK"; echo "err $PIN_RANK" >&2')

setup() {
    pin_setup
    PATH=$BUILD/compat:$PATH
}

# holds FILE LINE...: the file has just these lines, in any order.
holds() {
    same "$(sort "$1")" "$(printf '%s\n' "${@:2}" | sort)"
}

@test "pinrun launches under each launcher's name, and --version says that it is Pin" {
    for name in mpirun mpiexec mpiexec.hydra mpirun_rsh oshrun mpiexec.pin; do
        quietly "$name" -np 2 printenv PIN_SIZE
        holds out 2 2
        quietly "$name" --version
        says out "^$name \(Pin\) [0-9]" pinrun
        # What horovodrun and other wrappers search for.
        for launcher in 'Open MPI' OpenRTE MPICH HYDRA 'Intel(R) MPI'; do
            grep -qF "$launcher" out
        done
    done
}

@test "pinrun's help fits 80 columns" {
    quietly mpirun --help
    says out '^Usage: mpirun' --cpus-per-rank -genv
    lacks out '.{81}'
}

@test "the module file switches the launchers' names on and off, also through a link" {
    command -v modulecmd >/dev/null || skip "needs Environment Modules"
    ln -s "$BUILD/share/modulefiles/pin" tmp/pin
    for folder in "$BUILD/share/modulefiles" "$WORK/tmp"; do
        quietly env PATH=/usr/bin:/bin MODULEPATH="$folder" bash -c '
            eval "$(modulecmd bash load pin)"; command -v mpirun pinctl
            eval "$(modulecmd bash unload pin)"; echo "$PATH"'
        holds out "$(realpath "$BUILD")/"{compat/mpirun,bin/pinctl} /usr/bin:/bin
    done
}

@test "CMake's FindMPI finds the link, and ctest runs jobs side by side on cores of their own" {
    cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.10)
project(meeting C)
find_package(MPI REQUIRED)
add_executable(meet meet.c)
target_link_libraries(meet MPI::MPI_C)
enable_testing()
foreach(job 1 2 3)
  add_test(NAME job${job} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2
           ${MPIEXEC_PREFLAGS} $<TARGET_FILE:meet> ${MPIEXEC_POSTFLAGS})
endforeach()
END
    # Each rank notes its CPUs, and stays until all six have.
    cat >meet.c <<'END'
#include <mpi.h>
#include <stdlib.h>
int main(void)
{
    int size;
    MPI_Init(NULL, NULL);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int status = system("echo $PIN_CPUS >>cpus; until [ $(wc -l <cpus) = 6 ]; do sleep 0.02; done");
    MPI_Finalize();
    return status || size != 2;
}
END
    exits 0 cmake .
    says CMakeCache.txt "^MPIEXEC_EXECUTABLE:FILEPATH=$BUILD/compat/mpiexec$"
    exits 0 env -u MAKEFLAGS cmake --build .
    exits 0 ctest -j 3 --output-on-failure
    distinct 6 "$(cat cpus)"
}

@test "variables, directories and input go where the options say" {
    quietly env A=kept B=dropped mpiexec -genv C job -n 1 -env C own -wdir tmp sh -c 'echo "$B $C $PWD"' \
        : -n 1 -envlist A,PATH sh -c 'echo "$A $B $C $PWD"'
    holds out "dropped own $WORK/tmp" "kept  job $WORK"
    quietly mpiexec -n 2 -l --stdin 1 cat <<<line
    holds out '[1] line'
}

@test "lines of output are labelled as each launcher does it" {
    exits 0 mpiexec -n 2 -l "${SPEAK[@]}"
    holds out '[0] out 0' '[1] out 1'
    holds err '[0] err 0' '[1] err 1'
    exits 0 mpiexec -n 1 -H localhost -prepend-pattern '%h/%r 100%% ' "${SPEAK[@]}"
    holds out 'localhost/0 100% out 0'
    exits 0 mpirun -n 1 --tag-output "${SPEAK[@]}"
    holds out '[1,0]<stdout>:out 0'
    holds err '[1,0]<stderr>:err 0'
    exits 0 mpirun -n 1 --timestamp-output "${SPEAK[@]}"
    says out '^[a-z]{3} [a-z]{3} [ 0-9]{2} [0-9:]{8} [0-9]{4}<stdout>:out 0$'
    exits 0 mpirun -n 1 --output rank "${SPEAK[@]}"
    holds out '[0]<stdout>: out 0'
    quietly mpirun -n 1 --merge-stderr-to-stdout "${SPEAK[@]}"
    holds out 'out 0' 'err 0'
}

@test "Hydra's patterns divert output into files" {
    echo stale >o.0
    quietly mpiexec -n 2 -outfile-pattern o.%r -errfile-pattern e "${SPEAK[@]}"
    empty out
    holds o.0 'out 0'
    holds o.1 'out 1'
    holds e 'err 0' 'err 1'
    exits 125 mpiexec -n 1 -outfile-pattern e/%r "${SPEAK[@]}"
    says err 'cannot write to e/0'
}

@test "Open MPI's options copy output into files" {
    exits 0 mpirun -n 10 --output-filename 'logs/100%' "${SPEAK[@]}"
    has_lines 10 out
    holds 'logs/100%/1/rank.03/stdout' 'out 3'
    holds 'logs/100%/1/rank.03/stderr' 'err 3'
    quietly mpirun -n 1 --output file=log:nocopy "${SPEAK[@]}"
    empty out
    holds log.1.0.err 'err 0'
}
