/* The configuration files of a program's MPI, UCX and libfabric. A variable would win over
 * them, so Pin looks here before it sets one. */
#ifndef PINRUN_AGENT_SETUP_SITE_H
#define PINRUN_AGENT_SETUP_SITE_H

#include "launcher/mpi/installation.h"

struct site {
    struct installation mpi;
    struct strings files; /* of Open MPI, UCX, libfabric and MPICH, as variables */
    struct strings fixed; /* what Open MPI lets no variable change */
    bool is_incomplete;   /* Open MPI may have a file that was not found */
};

/* `program` is a path or NULL, and `directory` is where it will run. */
struct site site_read(const struct strings *env, const char *program, const char *directory);
void site_clear(struct site *site);

/* Whether a file sets that variable, or may do so. */
bool site_sets(const struct site *site, const char *name);

/* The value that the library will see, or NULL. */
const char *site_get(const struct site *site, const struct strings *env, const char *name);

/* Sets a variable unless `env` or a file does. */
void site_default(const struct site *site, struct strings *env, const char *name,
                  const char *value);

#endif
