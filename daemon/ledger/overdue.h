/* When a waiter becomes overdue, after which no later job can delay it; see pin-queue(7).
 *
 * Keeping cores for a wide job idles them, and letting later jobs pass starves it. So the node has
 * an allowance of idle time. While that lasts, a waiter is overdue as soon as only later jobs are
 * in its way. Otherwise it is overdue when a fixed number of them have passed it. */
#pragma once

#include "daemon/ledger/ledger.h"

/* So many later jobs may pass a waiter, for each core of the node. */
enum { OVERDUE_PASSES_PER_CORE = 32 };

/* To be called for a claim that has just been granted. It counts once, however often it gives its
 * cores back. */
void overdue_count_pass(struct ledger *ledger, struct claim *granted, int64_t now);

/* Moves those who are now overdue to the front. To be called before each grant. `time_of_day` is in
 * microseconds; it orders them alike on all hosts. */
void overdue_mark(struct ledger *ledger, int64_t time_of_day);

/* Charges the idle time since the last call. To be called after each change, once all who can
 * run have been granted. */
void overdue_account(struct ledger *ledger, int64_t now);
