/* Turns the settings about one segment's cores into its placement request. Settings are read from
 * the weakest to the strongest, so each overwrites the one before. */
#pragma once

#include "launcher/cli/cpulist.h"

enum binding_kind {
    BIND_DEFAULT,
    BIND_NONE,
    BIND_LEVEL,      /* to a hardware thread, a core, or a part of something larger */
    BIND_THREADS,    /* to `threads` hardware threads */
    BIND_OMP,        /* to as many as OMP_NUM_THREADS says */
    BIND_AUTO,       /* to an equal part of the batch job's CPUs */
    BIND_NAMED,      /* to affinity->bound */
    BIND_CPU_NUMBER, /* to one CPU, in numeric order */
    BIND_POOL_ORDER, /* to one core of the pool, in the order written */
};

struct binding {
    enum binding_kind kind;
    enum pin_level level;
    size_t threads;
    bool is_domain; /* Intel's, which divides a list of CPUs; others lose to such a list */
};

/* The order in which ranks take one host's cores. */
struct core_order {
    bool is_set;
    enum pin_order order;
    enum pin_level level;
    size_t per_object;
    size_t stride; /* from one rank to the next, as in Hydra's "core:2"; or 0 */
};

/* A count or a pool that was part of a mapping or binding is dropped when that is replaced. */
enum origin { FROM_OPTION, FROM_MAPPING, FROM_BINDING };

struct affinity {
    struct binding binding;
    struct cpulist bound;
    bool off_by_variable;
    bool off_by_option;

    size_t width;
    enum origin width_origin;
    bool counts_threads;
    bool cell_is_core;
    bool expects_wide; /* its own launcher would divide the node among the ranks */

    struct core_order core_order;
    bool rank_by_core;
    bool rank_by_host;
    bool quota_is_default; /* a mapping may replace the ranks per host: -ppn did not set them */

    struct cpulist listed; /* by a variable */
    struct cpulist pool;
    enum origin pool_origin;
    bool pool_ordered;
    bool names_for_segment; /* CPUs were named for this segment alone */
};

void affinity_clear(struct affinity *affinity);

/* `typed` is true of options, which overrule a variable that turned pinning off. */
void affinity_bind(struct affinity *affinity, struct binding binding, bool typed);

static inline bool affinity_is_off(const struct affinity *affinity)
{
    return affinity->off_by_variable || affinity->off_by_option;
}

/* What the environment suggests for a rank's width; 0 for nothing. */
struct hints {
    size_t omp_threads;
    size_t batch_threads;
};

/* Fills segment->group, except its ranks and GPUs, and the flags beside it. */
int affinity_resolve(const struct affinity *affinity, struct hints hints, struct job *job,
                     struct segment *segment, struct pin_error *err);
