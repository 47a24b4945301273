/* Variables that shorten MPI_Init: the library need not probe for hardware that is not there. */
#pragma once

#include "launcher/agent/setup/config_files.h"

struct tuning_case {
    const struct config_files *config;
    const char *program;
    unsigned absent; /* the kinds of inventory.h that no host of the job has */
    bool alone;      /* the job has no other host */
};

/* Whether the program itself does. A wrapper gets no variable: it may set some that clash with
 * these, or start a library whose files cannot be seen from here. */
bool tuning_loads_mpi(const struct installation *mpi, const char *program);

/* A library of which a variable or a file sets anything that bears on its transports is left alone.
 * What is set in `env` is also put into `applied`. */
void tuning_apply(const struct tuning_case *subject, struct strings *env, struct strings *applied);

/* Sets a variable, and repeats it in TUNING_MARK. */
void tuning_set(struct strings *env, const char *name, const char *value);

/* By this a launch inside the rank knows Pin's settings from the user's. `mark` is its value, or
 * NULL. */
#define TUNING_MARK "PIN_TUNED"
bool tuning_gave(const char *mark, const char *assignment);

/* Whether the user has told hwloc how to see the host. */
bool tuning_has_own_topology(const struct strings *env);

/* Whether it is an MPICH that was built to yield the CPU while it waits, as release 5 is. */
bool tuning_mpich_yields(const struct installation *mpi);
