/* Variables that shorten MPI_Init: the library need not probe for hardware that is not there. */
#pragma once

#include "launcher/agent/setup/config_files.h"

/* For a job on one host without such hardware. A library of which a variable or a file sets
 * anything that bears on its transports is left alone. What is set in `env` is also put into
 * `applied`. */
void tuning_apply(const struct config_files *config, const char *program, struct strings *env,
                  struct strings *applied);

/* tuning_apply() repeats its settings in this variable, so that a launch inside the rank does not
 * take them for the user's. `mark` is its value, or NULL. */
#define TUNING_MARK "PIN_TUNED"
bool tuning_gave(const char *mark, const char *assignment);

/* Whether the user has told hwloc how to see the host. */
bool tuning_has_own_topology(const struct strings *env);

/* Whether it is an MPICH that was built to yield the CPU while it waits, as release 5 is. */
bool tuning_mpich_yields(const struct installation *mpi);
