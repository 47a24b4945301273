/* Finding the waiters for which keeping cores is of no use: those that are stopped, and those that
 * stopped jobs, reservations or foreign load leave too little. */
#pragma once

#include "daemon/node/node.h"

/* Before a pass over the queue, after a scan for foreign load. It puts the queue in order. */
void protection_review(struct node *node);

/* Pauses a waiter while its process is stopped, which it cannot say itself. */
void protection_look_at_owner(struct ledger *ledger, struct claim *waiter);

/* Holds the waiters that are behind another job of their user, and lets the others go on. Returns
 * whether anything has changed. */
bool protection_follow_order(struct ledger *ledger);
