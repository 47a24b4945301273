/* The ranks' environment. */
#pragma once

#include "launcher/agent/setup/config_files.h"
#include "launcher/job/jobspec.h"
#include "libpin/place/placement.h"

/* What the user gave the segment, less any enclosing launcher's wire-up. On a `remote` host it
 * lies over the agent's own environment, which keeps what belongs to the host. */
struct strings env_of_segment(const struct segment *segment, bool remote);

/* Who a rank competes with for its CPU. */
enum contention { CONTENTION_NONE, CONTENTION_OTHER_JOBS, CONTENTION_OWN_JOB };

struct env_job {
    const struct jobspec *jobspec;
    const char *folder; /* NULL without wire-up */
    size_t size, local_size, universe;
    enum contention contention;
};

/* Adds what all ranks on this host share. */
void env_add_shared(struct strings *env, const struct config_files *config,
                    const struct env_job *job);

/* Sets what tells one rank from the next. `domain` is NULL if it runs unpinned. */
void env_set_rank(struct strings *env, const struct jobspec *jobspec, int rank, size_t local_rank,
                  const struct pin_domain *domain);

/* The value of PIN_CPUS, for the caller to free. */
char *env_cpu_list(const struct pin_domain *domain);
