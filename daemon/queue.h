/* The rules for who runs now, who waits and who shares. They change nothing in the ledger. */
#pragma once

#include "daemon/ledger.h"

/* What runs outside the ledger. Either pointer may be NULL. */
struct load {
    hwloc_const_bitmap_t taken;
    const struct pin_penalty *penalties; /* one a core */
};

/* Fills claim->placement and claim->shared if the claim may run now, and fails with PIN_FULL if
 * not. A claim that is not in the ledger is treated as its last waiter. */
int queue_place(const struct ledger *ledger, struct claim *claim, const struct load *load,
                int64_t now, struct pin_error *err);

/* Whether `claim` is so like `ahead`, which has to wait, that there is no point in trying it. */
bool queue_is_stuck_behind(const struct claim *claim, const struct claim *ahead);

/* Whether a granted claim that yields is in the way of a waiter that it yields to. */
bool queue_wants_cores_of(const struct ledger *ledger, const struct claim *claim,
                          const struct load *load);

/* How many of the cores that the claim could use are free for it now. */
int queue_count_free(const struct ledger *ledger, const struct claim *claim,
                     const struct load *load, int64_t now, size_t *count, struct pin_error *err);
