/* What the launcher asks about the batch job that it runs in, whatever the batch system. */
#pragma once

#include "launcher/batch/task_numbers.h"
#include "launcher/job/hostlist.h"

/* Adds the job's hosts to an empty list, which stays empty outside a batch job. */
int batch_read_hosts(struct host_list *list, struct host_names *known, const struct strings *env,
                     struct pin_error *err);

/* Sets *cpus to the least number of CPUs that the job is known to hold on each of known->names.
 * The caller frees it. It is NULL outside a batch job. */
int batch_read_cpus(size_t **cpus, struct host_names *known, const struct strings *env,
                    struct pin_error *err);

/* Whether this process is in a batch job, even one that lists no hosts. */
bool batch_is_inside(void);

/* Open MPI's names for the batch system, as for is_one_of(); NULL outside a batch job. */
const char *batch_mca_components(const struct strings *env);

/* The variable's text that says how many CPUs the job asked for each rank, or NULL. */
const char *batch_cpus_per_rank(const struct strings *env);

/* The value of OMP_NUM_THREADS if the batch system set it and it may not suit every rank; or 0. */
size_t batch_default_threads(const struct strings *env);

/* The slots of each of these hosts, for the caller to free; NULL unless they differ in width. Sets
 * *asked if the request gives a number of threads. */
struct slot_widths *batch_slot_widths(const struct strings *hosts, const struct strings *env,
                                      bool *asked);

/* Whether the job has its hosts to itself, and so may have more CPUs than it asked for. */
bool batch_is_exclusive(const struct strings *env);

/* How this process starts agents through the batch system, or NULL if it cannot. */
const struct batch_starter *batch_find_starter(void);

/* Whether the batch system is known to be unable to start an agent on one of these hosts. */
bool batch_lacks_host(const struct strings *hosts, const struct strings *env);

/* Whether the variable describes one host, so that its value must not be copied to another. */
bool batch_is_host_variable(const char *name);

/* Removes what the batch system gave an agent, and what its ranks must not inherit. */
void batch_clean_agent_env(struct strings *env);

/* Sets the batch system's own variables for a rank's numbers. */
void batch_set_rank(struct strings *env, int rank, size_t local_rank);

struct batch_rank {
    size_t local_rank;
    hwloc_const_bitmap_t cpus;  /* NULL if it has none of its own */
    const char *root;           /* of its host's /dev, /proc and /sys */
    struct task_numbers *taken; /* by its launch, which releases them before its cores */
};

/* Narrows the job's GPUs in `env` to those that the batch system's own launcher would give this
 * rank, unless the variables of the command line, `typed`, name GPUs. */
void batch_bind_gpus(struct strings *env, const struct strings *typed,
                     const struct batch_rank *rank);
