/* One attempt at better cores for a granted claim. Nothing changes until it is committed. */
#pragma once

#include "daemon/node/node.h"
#include "libpin/place/relocate.h"

/* Which cores a draft may take. */
struct reach {
    size_t level; /* that other jobs lend down to; see width.h */
    bool near_only;
    bool takes_kept;      /* cores that are kept for earlier waiters */
    bool takes_suspended; /* those of suspended batch jobs */
    bool shares;          /* those of any job that may be shared with */
};

struct draft {
    struct pin_view view;
    struct pin_placement placement;
    struct pin_penalty *penalties;
    struct pin_free_memory memory;
    struct pin_relocation relocation;
    size_t ncores; /* that it has taken */
};

/* The caller ends it whatever the result. */
int draft_begin(struct draft *draft, struct node *node, const struct claim *claim,
                struct reach reach, struct pin_error *err);

/* Moves the ranks off the cores that have a CPU in `cpus`, as far as there are others. */
int draft_leave(struct draft *draft, const struct claim *claim, hwloc_const_bitmap_t cpus,
                struct pin_error *err);

/* Gives the ranks up to `most` cores in all, in turn, until each has its width at `level`. */
int draft_widen(struct draft *draft, const struct claim *claim, size_t level, size_t most,
                struct pin_error *err);

/* If it has taken any cores, their lenders lose them and the claim moves. */
int draft_commit(struct draft *draft, struct node *node, struct claim *claim,
                 struct pin_error *err);

void draft_end(struct draft *draft);
