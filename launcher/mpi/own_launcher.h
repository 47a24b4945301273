/* The MPI library's own launcher, which Pin's links stand in front of. */
#pragma once

#include "launcher/util/alloc.h"

/* The real path of the first mpiexec or mpirun on the PATH of `env` that is not a pinrun, for the
 * caller to free. NULL if there is none. */
char *own_launcher(const struct strings *env);

bool own_launcher_is_hydra(const struct strings *env);
