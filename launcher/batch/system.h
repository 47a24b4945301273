/* To add a batch system, define a struct batch_system in a new file here, and list it in batch.c.
 * To reserve cores for its jobs too, see pinctl/hooks/system.h. */
#pragma once

#include "launcher/batch/batch.h"
#include "launcher/reach/starter.h"
#include "launcher/util/value.h"

/* A batch job's hosts, while they are read from its environment. */
struct allocation {
    struct host_list *list;
    struct host_names *known;
    const struct strings *env;
};

/* The texts are names of variables, unless noted. Only the first three fields are required. */
struct batch_system {
    const char *mca_components; /* Open MPI's names for the system, separated by spaces */
    const char *host_lists[3];  /* read_hosts gets the value of the first that is not empty */
    int (*read_hosts)(struct allocation *allocation, const char *value, struct pin_error *err);

    /* False if its variables are set, but not by a job that holds hosts. */
    bool (*is_present)(const struct strings *env);

    /* Corrects each known host's count, which starts as its slots. False if they are unknown. */
    bool (*count_cpus)(struct allocation *allocation, size_t cpus[]);
    const char *cpus_per_rank;

    /* As the functions of batch.h with these names. */
    size_t (*default_threads)(const struct strings *env);
    struct slot_widths *(*slot_widths)(const struct strings *hosts, const struct strings *env,
                                       bool *asked);
    bool (*is_exclusive)(const struct strings *env);
    void (*bind_gpus)(struct strings *env, const struct strings *typed,
                      const struct batch_rank *rank);

    const char *job_id;
    const char *host_variables; /* an extended pattern for fnmatch() */
    const char *rank, *local_rank;

    const struct batch_starter *starter; /* without one, agents are started by ssh */
    const char *starter_needs;
    bool (*lacks_host)(const struct strings *hosts, const struct strings *env);
};

/* Adds a host to the allocation. `slots` is the text of its count, or NULL if that was missing. */
int allocation_add(struct allocation *allocation, const char *name, const char *slots,
                   struct pin_error *err);

/* The number of CPUs in a variable, or 1. */
size_t batch_count_in(const struct strings *env, const char *name);

/* The path of a command in PATH, `more_folders` or /usr/local/bin, or NULL. The caller frees it. */
char *batch_find_command(const struct strings *env, const char *more_folders, const char *name);

/* All that the command printed, for the caller to free; NULL unless it ends within seconds. */
char *batch_output_of(char **argv, char **envp);
