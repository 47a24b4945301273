/* A request's ranks, gathered by how they are to be placed. Ranks under one rule can swap
 * domains, so a job of many like groups is balanced and numbered as one. */
#pragma once

#include "libpin/place/placement.h"
#include "libpin/place/view.h"

/* Each rule costs a pass over the node, in a daemon that others are waiting for. */
enum { PIN_MAX_RULES = 256 };

struct pin_rule {
    const struct pin_group *group; /* the first of those gathered here */
    size_t *ranks;                 /* ascending */
    size_t nranks;
    bool by_thread; /* its units are hardware threads, not cores */
    size_t width;   /* units a rank; with `fills`, the least */
    bool fills;
    hwloc_bitmap_t pool;      /* the usable CPUs that its ranks may get */
    hwloc_bitmap_t contested; /* other pools, no smaller, that cover only a part of this one */
    size_t pool_cores, pool_threads;
    size_t threads_a_core; /* the most that one core has in the pool */
};

/* In the order in which they are to be placed: the hardest first. */
struct pin_rules {
    struct pin_rule *items;
    size_t count;
};

/* Leaves out the ranks with named CPUs, unless `with_named`. The caller clears *rules, whatever the
 * result. */
int pin_rules_init(struct pin_rules *rules, const struct pin_view *view,
                   const struct pin_request *request, bool with_named, struct pin_error *err);
void pin_rules_clear(struct pin_rules *rules);

/* Narrows guessed widths until the job fits, with a warning if that leaves too few threads. */
void pin_rules_shrink(struct pin_rules *rules, const struct pin_topo *topo,
                      hwloc_const_bitmap_t named, struct pin_placement *placement);

/* The fewest cores that could hold the rules whose pools lie in `pool`. */
size_t pin_rules_cores(const struct pin_rules *rules, hwloc_const_bitmap_t pool);

/* Renumbers a rule's domains: in hwloc's order, or else `in_turn` by its group's order. Fails if
 * memory ran out. */
int pin_rule_renumber(const struct pin_rule *rule, const struct pin_topo *topo, bool in_turn,
                      struct pin_domain domains[]);
