/* The order among one user's jobs: the promoted come first, the latest of them at the front, and
 * detached jobs follow in the order of their launch. A waiter is *held* while a job that comes
 * before it has not started.
 *
 * The launchers' clocks give the order, so it is the same on all hosts and after a restart, and no
 * two jobs hold each other. */
#pragma once

#include "daemon/ledger/ledger.h"

/* For two claims of one user and parent. */
bool order_precedes(const struct claim *one, const struct claim *other);

/* Works out which waiters are held. Returns whether that has changed. */
bool order_review(struct ledger *ledger, int64_t now);

/* The job that a held waiter waits for, or NULL. */
const struct claim *order_first(const struct ledger *ledger, const struct claim *waiter,
                                int64_t now);

/* The queue, with each user's detached and promoted jobs rearranged among their places into the
 * order in which they will start. It ends with NULL, and the caller frees it. NULL without memory.
 */
const struct claim **order_list_waiters(const struct ledger *ledger);
