/* The CPUs and GPUs that one claim cannot have to itself, and why. */
#pragma once

#include "daemon/ledger/queue.h"

struct blocked {
    const struct ledger *ledger;
    const struct claim *claim;
    const struct load *load;
    int64_t now;

    /* Each of these four includes the next. */
    hwloc_bitmap_t by_anyone;
    hwloc_bitmap_t by_pin;  /* held by jobs that it waits for, or kept for one ahead of it */
    hwloc_bitmap_t by_busy; /* the same, without the jobs that are not worth a short wait */
    hwloc_bitmap_t never;   /* not even to be shared, such as a batch job's */

    hwloc_bitmap_t share_last; /* those, and the cores that a waiter is about to get */
    hwloc_bitmap_t occupied;   /* by a job or by foreign load, and not merely kept */
    hwloc_bitmap_t gpus;
    hwloc_bitmap_t scratch;
    struct pin_penalty *penalties;
};

/* These return -1 if memory ran out. They are to be called in this order, and blocked_clear()
 * whatever the result. */
int blocked_init(struct blocked *blocked, const struct ledger *ledger, const struct claim *claim,
                 const struct load *load, int64_t now);
int blocked_add_holders(struct blocked *blocked, bool yielding_too);
int blocked_add_kept(struct blocked *blocked); /* may be left out */
int blocked_add_load(struct blocked *blocked);
/* Until this, by_busy lacks the user's own plain holders, whose ages no holding tells. */
int blocked_complete_busy(const struct blocked *blocked);
void blocked_clear(struct blocked *blocked);
