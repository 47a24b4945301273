/* Open MPI's parameter files, read into the variables that would say the same: "btl = self" becomes
 * OMPI_MCA_btl=self, or PRTE_MCA_btl=self in a file of PRRTE's, and "-x A=b" becomes A=b. */
#ifndef PINRUN_MCA_FILES_H
#define PINRUN_MCA_FILES_H

#include "launcher/alloc.h"

/* Puts one file's settings into *settings, over those that are there. A bare "-x NAME" takes its
 * value from `env`. As in Open MPI, a line that makes no sense is passed over. */
int mca_file_read(const char *path, const struct strings *env, struct strings *settings,
                  struct pin_error *err);

/* The same for all files that Open MPI would read under `env`: the site's, the user's, and those
 * that variables name. The variables of `env` itself are left out, and would win.
 *
 * The site is that of the library which the file `program` links; if it links none, or is NULL,
 * that of the launcher behind Pin on PATH, or else the distribution's. Returns false if that
 * installation keeps its file in an unknown place. */
bool mca_files_read(const struct strings *env, const char *program, struct strings *settings);

#endif
