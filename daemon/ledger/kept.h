/* Keeping free cores, GPUs and memory for a waiter, so that later jobs cannot starve it. */
#pragma once

#include "daemon/ledger/ledger.h"

/* Idle cores are kept this long at most for a waiter that is not overdue. */
enum { QUEUE_KEEP_MS = 60000 };

/* Sets of the caller's, to be added to. */
struct kept {
    hwloc_bitmap_t cpus;
    hwloc_bitmap_t share_last; /* those of them that a waiter is about to get */
    hwloc_bitmap_t gpus;
};

/* Adds what is kept from `claim` for the waiters ahead of it. For a granted claim that is to move,
 * those are the waiters that arrived before it. Returns -1 if memory ran out. */
int kept_find(const struct kept *kept, const struct ledger *ledger, const struct claim *claim,
              int64_t now);

/* Whether the memory that a waiter ahead of `claim` needs is kept from it. */
bool kept_memory_for(const struct ledger *ledger, const struct claim *waiter,
                     const struct claim *claim, int64_t now);

/* Whether the waiter treats this holder as foreign load. */
bool kept_was_taken_by(const struct claim *holder, const struct claim *waiter);

/* Whether the node has some of its allowance of idle time left; see overdue.h. */
bool kept_is_affordable(const struct ledger *ledger);

/* Whether anything is kept for a waiter that is first_of_user. */
bool kept_applies_to(const struct ledger *ledger, const struct claim *waiter);

/* Whether `claim` will be over before the holders' time limits leave room for the waiter. */
bool kept_can_backfill(const struct ledger *ledger, const struct claim *claim,
                       const struct claim *waiter, int64_t now);
