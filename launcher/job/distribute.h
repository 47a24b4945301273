/* Distributes ranks to hosts. A machine is the first of job->hosts that names it. */
#pragma once

#include "launcher/job/job.h"
#include "libpin/place/place.h"
#include "libpin/sys/memory.h"

/* What was learnt about one of job->hosts. */
struct host_facts {
    size_t same_as;           /* the first of job->hosts that is this machine: often itself */
    struct pin_shape shape;   /* only read if dist_needs_shapes() */
    size_t quota;             /* the same: the CPUs that its cgroup has time for, or 0 for all */
    struct pin_memory memory; /* for a claim; known only to a job that picks hosts */
};

struct assignment {
    size_t machine;
    size_t segment;
};

/* Whether the number of ranks on a host depends on its hardware. */
bool dist_needs_shapes(const struct job *job);

/* If not, it is enough to learn the shapes of the hosts that got ranks, and to distribute again. */
bool dist_needs_all_shapes(const struct job *job);

/* Returns an assignment for each of the *size ranks, which the caller frees, or NULL. */
struct assignment *distribute_ranks(const struct job *job, const struct host_facts facts[],
                                    size_t *size, struct pin_error *err);
