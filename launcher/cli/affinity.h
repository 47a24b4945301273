/* What the dialects can say about one segment's cores, and the rule that it comes to. Settings
 * are read from the weakest to the strongest, so each simply overwrites. */
#ifndef PINRUN_CLI_AFFINITY_H
#define PINRUN_CLI_AFFINITY_H

#include "launcher/cli/cpulist.h"

enum binding_kind {
    BIND_UNSAID,
    BIND_NONE,
    BIND_LEVEL,      /* to a hardware thread, a core, or a share of something larger */
    BIND_THREADS,    /* to `threads` hardware threads */
    BIND_OMP,        /* to as many as OMP_NUM_THREADS says */
    BIND_AUTO,       /* to a share of the batch job */
    BIND_NAMED,      /* to affinity->bound */
    BIND_CPU_NUMBER, /* to one CPU, in numeric order */
    BIND_POOL_ORDER, /* to one core of the pool, in the order written */
};

struct binding {
    enum binding_kind kind;
    enum pin_level level;
    size_t threads;
    bool is_domain; /* Intel's, which is cut from a list of CPUs instead of yielding to it */
};

/* How ranks are laid over one host's cores. */
struct layout {
    bool said;
    enum pin_order order;
    enum pin_level level;
    size_t per_object;
    size_t stride; /* from one rank to the next, as in Hydra's "core:2"; or 0 */
};

/* A count or a pool that was part of a mapping or binding goes when that is replaced. */
enum owner { OWNER_NONE, OWNER_MAPPING, OWNER_BINDING };

struct affinity {
    struct binding binding;
    struct cpulist bound;
    bool off_by_variable;
    bool off_by_option;

    size_t width;
    enum owner width_owner;
    bool counts_threads;
    bool cell_is_core;
    bool expects_wide; /* its own launcher would divide the node among the ranks */

    struct layout layout;
    bool rank_by_core;
    bool rank_by_host;
    bool quota_yields; /* the ranks a host came from a variable or mapping, not from -ppn */

    struct cpulist listed; /* by a variable */
    struct cpulist pool;
    enum owner pool_owner;
    bool pool_ordered;
    bool names_are_own; /* CPUs were named for this segment alone */
};

void affinity_clear(struct affinity *affinity);

/* `typed` is true of options, which overrule a variable that turned pinning off. */
void affinity_bind(struct affinity *affinity, struct binding binding, bool typed);

static inline bool affinity_float(const struct affinity *affinity)
{
    return affinity->off_by_variable || affinity->off_by_option;
}

/* What the surroundings suggest about a rank's width; 0 for nothing. */
struct hints {
    size_t omp_threads;
    size_t batch_threads;
};

/* Fills segment->group, but for its number of ranks and GPUs, and what goes with it. */
int affinity_resolve(const struct affinity *affinity, struct hints hints, struct job *job,
                     struct segment *segment, struct pin_error *err);

#endif
