#include "launcher/mpi/program_code.h"

#include "launcher/mpi/installation.h"
#include "launcher/util/elf.h"

#define RUNTIMES "@(ld-linux*|lib@(c|m|mvec|dl|rt|pthread|gcc_s|stdc++|gfortran|quadmath|gomp).so*)"

bool program_code_sets_variables(const char *program)
{
    return elf_names_symbol(program, "setenv") || elf_names_symbol(program, "putenv");
}

static bool calls_other_code(const char *program)
{
    static const char *const calls[] = {"hwloc_topology_init",
                                        "dlopen",
                                        "system",
                                        "popen",
                                        "fork",
                                        "execl",
                                        "execle",
                                        "execlp",
                                        "execv",
                                        "execve",
                                        "execvp",
                                        "posix_spawn",
                                        "posix_spawnp",
                                        "_gfortran_system_sub",
                                        "_gfortran_execute_command_line_i4",
                                        "_gfortran_execute_command_line_i8"};
    for (size_t i = 0; i < PIN_COUNT(calls); i++) {
        if (elf_names_symbol(program, calls[i]))
            return true;
    }
    return false;
}

bool program_code_is_self_contained(const char *program, const struct strings *env)
{
    return !*(env_get(env, "LD_PRELOAD") ?: "") &&
           !elf_needs(program, "!(" INSTALLATION_LIBRARIES "|" RUNTIMES ")") &&
           !calls_other_code(program);
}
