/* The MPI installation that a program will use, as far as that shows before it runs. */
#pragma once

#include "launcher/util/alloc.h"

#define INSTALLATION_LIBRARIES "lib@(mpi|mpi_*|mpich*|mpifort|mpicxx|oshmem).so*"

struct installation {
    char *library; /* the real path of the one that the program links, or NULL */
    char *prefix;  /* the library's, or else that of the launcher behind Pin; or NULL */
};

/* `program` is a path, or NULL. */
struct installation installation_find(const struct strings *env, const char *program);
void installation_clear(struct installation *mpi);

bool installation_is_open_mpi(const struct installation *mpi);

bool installation_is_intel(const struct installation *mpi);

/* Intel MPI 2019 or later, which reaches every network through libfabric. */
bool installation_is_intel_ofi(const struct installation *mpi);

/* Where the loader looks first for what the ELF `file` needs: its runpath and LD_LIBRARY_PATH. The
 * caller clears the list. */
struct strings installation_search_path(const struct strings *env, const char *file);

/* The real path of a library, such as "libfabric.so.1", as `mpi` would load it; NULL if that is not
 * certain. `mpi` has a library or a prefix. The caller frees the result. */
char *installation_dependency(const struct installation *mpi, const struct strings *env,
                              const char *name);
