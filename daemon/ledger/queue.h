/* The rules for who runs now, who waits and who shares. They change nothing in the ledger. */
#pragma once

#include "daemon/ledger/ledger.h"

/* What runs outside the ledger, and how much of what is inside counts. Zero is the default of every
 * field. */
struct load {
    hwloc_const_bitmap_t taken;
    hwloc_const_bitmap_t busy_locks;     /* of those, the ones that another daemon's job works on */
    hwloc_const_bitmap_t spare;          /* and the ones that such a job would give up */
    hwloc_const_bitmap_t gpus;           /* that other daemons' jobs hold */
    const struct pin_penalty *penalties; /* one a core */

    size_t level; /* that holders lend down to; see width.h */
    bool users_apart;
    bool ignores_kept;
    bool ignores_suspended; /* batch jobs */
};

/* Fills claim->placement and claim->shared if the claim may run now, and fails with PIN_FULL if
 * not. A claim that is not in the ledger is treated as its last waiter. */
int queue_place(const struct ledger *ledger, struct claim *claim, const struct load *load,
                int64_t now, struct pin_error *err);

/* A bound on the cores that a waiter could get now, by borrowing and sharing too; or SIZE_MAX. */
size_t queue_count_most(const struct ledger *ledger, const struct claim *claim, struct load load,
                        int64_t now);

/* Whether whatever core is out of the reach of `ahead` is out of that of `claim` too. */
bool queue_has_no_more_than(const struct claim *claim, const struct claim *ahead);

/* Whether `claim` is so like `ahead`, which has to wait, that there is no point in trying it. */
bool queue_is_stuck_behind(const struct claim *claim, const struct claim *ahead);

/* Whether a granted claim that yields is in the way of a waiter that it yields to. */
bool queue_wants_cores_of(const struct ledger *ledger, const struct claim *claim,
                          const struct load *load);

/* How many of the cores that the claim could use are free for it now. */
int queue_count_free(const struct ledger *ledger, const struct claim *claim,
                     const struct load *load, int64_t now, size_t *count, struct pin_error *err);

/* For a granted claim that is to move: sets `cpus` to those that it cannot have to itself or, if it
 * `shares`, not at all. Fills a penalty for each core. Returns -1 if memory ran out. */
int queue_find_taken(const struct ledger *ledger, const struct claim *claim,
                     const struct load *load, bool shares, int64_t now, hwloc_bitmap_t cpus,
                     struct pin_penalty penalties[]);
