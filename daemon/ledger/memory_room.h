/* Whether a claim's memory fits, as of the last look. Room is what is available, less what other
 * claims have been promised and do not use yet. */
#pragma once

#include "daemon/ledger/room.h"

/* Something that a claim has to fit into. */
struct memory_bound {
    enum { BOUND_HOST, BOUND_NODES, BOUND_CGROUP, BOUND_ENCLOSURE } kind;
    ino_t cgroup;
    const struct claim *enclosure;
    struct pin_memory memory;
    int64_t room; /* for the claim */
};

/* The claim whose memory this one's is cut from, or NULL. */
const struct claim *memory_enclosure(const struct ledger *ledger, const struct claim *claim);

/* Whether the claim has memory that counts against the bound. */
bool memory_counts_in(const struct ledger *ledger, const struct claim *claim,
                      const struct memory_bound *bound);

/* The bound with the least memory in all. Its room is not worked out. */
struct memory_bound memory_smallest(const struct ledger *ledger, const struct claim *claim);

/* The bound with the least room now, without what is kept for earlier waiters. */
struct memory_bound memory_tightest(const struct ledger *ledger, const struct claim *claim,
                                    int64_t now);

/* These two are true of a claim without memory. The second is as room_suffices(), where
 * all holders stay if `stays` is NULL. */
bool memory_fits(const struct ledger *ledger, const struct claim *claim, int64_t now);
bool memory_would_fit(const struct ledger *ledger, const struct claim *waiter, room_filter *stays,
                      int64_t time);

/* Whether `claim` has to wait for memory whenever `ahead` does. */
bool memory_is_stuck_behind(const struct claim *claim, const struct claim *ahead);

/* Fills and returns *nodes with the room on each NUMA node; NULL for a claim without memory. */
struct pin_free_memory *memory_by_node(const struct ledger *ledger, const struct claim *claim,
                                       struct pin_free_memory *nodes);
