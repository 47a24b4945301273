/* Moving running jobs, so that no busy threads share a core while one that they could use is free.
 */
#pragma once

#include "daemon/node/node.h"

/* To be called when cores may have come free, or a job's use of them has changed. Jobs that share
 * then move before any waiter is served, and ranks grow after that. */
void rebalance_soon(struct node *node);

/* The callbacks of node->separation and node->growth; `context` is the node. */
void rebalance_separate(evutil_socket_t fd, short what, void *context);
void rebalance_grow(evutil_socket_t fd, short what, void *context);
