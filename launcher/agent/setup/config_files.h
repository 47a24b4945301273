/* The configuration files of a program's MPI, UCX and libfabric. A variable would win over
 * them, so Pin looks here before it sets one. */
#pragma once

#include "launcher/mpi/installation.h"

struct config_files {
    struct installation mpi;
    struct strings files; /* of Open MPI, UCX, libfabric and MPICH, as variables */
    struct strings fixed; /* what Open MPI lets no variable change */
    bool is_incomplete;   /* Open MPI may have a file that was not found */
};

/* `program` is a path or NULL, and `directory` is where it will run. */
struct config_files config_files_read(const struct strings *env, const char *program,
                                      const char *directory);
void config_files_clear(struct config_files *config);

/* Whether a file sets that variable, or may do so. */
bool config_files_sets(const struct config_files *config, const char *name);

/* The value that the library will see, or NULL. */
const char *config_files_get(const struct config_files *config, const struct strings *env,
                             const char *name);

/* Sets a variable unless `env` or a file does. */
void config_files_default(const struct config_files *config, struct strings *env, const char *name,
                          const char *value);
