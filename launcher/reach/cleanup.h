/* Removes what a job's ranks leave on a host: processes and files. */
#pragma once

#include "launcher/reach/tree.h"

/* Kills and reaps every descendant of the caller, a subreaper, but pind and the tree's children. */
void cleanup_kill(const struct tree *tree);

/* The private folder, in memory, of a job on its `nth` host. `token` is random and not secret.
 * The caller frees the result. */
char *cleanup_folder(const char *token, size_t nth);

/* The name of the job's PMI key-value space, from which MPICH names files. The caller frees it. */
char *cleanup_kvs_name(const char *token);

/* Makes the folder, and returns a descriptor that marks it as in use, or -1. */
int cleanup_hold(const char *folder);

/* Removes the folder, and the files that MPI libraries have left outside it. */
void cleanup_remove(const char *folder);

/* The same for all of the user's that are no longer in use, whose agents were killed. */
void cleanup_sweep(void);
