/* The hosts that PBS, Slurm, LSF or Grid Engine gave to the job that pinrun runs in. */
#ifndef PINRUN_CLI_BATCH_H
#define PINRUN_CLI_BATCH_H

#include "launcher/job/hostlist.h"

/* Open MPI's names for the batch system, as for is_one_of(); NULL outside a batch job. */
const char *batch_components(const struct strings *env);

/* Fills an empty list, which stays empty outside a batch job. */
int batch_read_hosts(struct host_list *list, struct host_names *known, const struct strings *env,
                     struct pin_error *err);

/* Sets *cpus to the least number of CPUs that the job is known to hold on each of known->names.
 * The caller frees it. It is NULL outside a batch job. */
int batch_read_cpus(size_t **cpus, struct host_names *known, const struct strings *env,
                    struct pin_error *err);

/* The OMP_NUM_THREADS that OpenPBS sets where the request names none, which is all of a chunk's
 * cores for each of its ranks. 0 if the variable is anything else, or 1. */
size_t batch_made_up_threads(const struct strings *env);

/* Whether a Slurm job lacks one of these hosts, so that srun cannot reach it. */
bool batch_slurm_lacks(const struct strings *hosts, const struct strings *env);

#endif
