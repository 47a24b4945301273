/* What may run in an MPI program besides the library, as the program's file shows it. */
#pragma once

#include "launcher/util/alloc.h"

/* Whether it may set variables before MPI_Init, which would then clash with Pin's. */
bool program_code_sets_variables(const char *program);

/* Whether it runs only its own code, MPI and the languages' runtimes, and starts no other program.
 * Then no thread starts before main(), and no UCX or hwloc but the library's sees its variables. */
bool program_code_is_self_contained(const char *program, const struct strings *env);
