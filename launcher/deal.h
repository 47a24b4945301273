/* Dealing ranks to hosts. A machine is the first of job->hosts that names it. */
#ifndef PINRUN_DEAL_H
#define PINRUN_DEAL_H

#include "launcher/job.h"
#include "libpin/place.h"

/* What was learnt about one of job->hosts. */
struct host_facts {
    size_t same_as;         /* the first of job->hosts that is this machine: often itself */
    struct pin_shape shape; /* only read if deal_needs_shapes() */
};

struct hand {
    size_t machine;
    size_t segment;
};

/* Whether the number of ranks on a host depends on its hardware. */
bool deal_needs_shapes(const struct job *job);

/* If not, it is enough to learn the shapes of the hosts that got ranks, and to deal again. */
bool deal_needs_all_shapes(const struct job *job);

/* Returns a hand for each of the *size ranks, which the caller frees, or NULL. */
struct hand *deal_ranks(const struct job *job, const struct host_facts facts[], size_t *size,
                        struct pin_error *err);

#endif
