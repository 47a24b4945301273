/* Keeping free cores and GPUs for a waiter, so that later jobs cannot starve it. */
#pragma once

#include "daemon/ledger.h"

/* Idle cores are kept for a waiter this long at most. */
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

/* Whether the waiter treats this holder as foreign load. */
bool kept_was_taken_by(const struct claim *holder, const struct claim *waiter);
