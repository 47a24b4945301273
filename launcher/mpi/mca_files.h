/* Open MPI's parameter files, read into the variables that would say the same: "btl = self" becomes
 * OMPI_MCA_btl=self, or PRTE_MCA_btl=self in a file of PRRTE's, and "-x A=b" becomes A=b. */
#pragma once

#include "launcher/mpi/installation.h"

/* Puts one file's settings into *settings, over those that are there. A bare "-x NAME" takes its
 * value from `env`. As in Open MPI, a line that makes no sense is skipped. */
int mca_file_read(const char *path, const struct strings *env, struct strings *settings,
                  struct pin_error *err);

/* The same for all files that Open MPI would read under `env`: the installation's, the user's,
 * and those that variables name. The variables of `env` itself are left out. The installation is
 * `mpi` if that is an Open MPI, and else the distribution's. The override file, which wins even
 * over variables, goes into *fixed.
 * Returns false if Open MPI may read a file that was not found here. */
bool mca_files_read_for(const struct installation *mpi, const struct strings *env,
                        struct strings *settings, struct strings *fixed);
