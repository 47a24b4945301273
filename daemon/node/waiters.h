/* Serving the claims that wait: when cores come free, and once a second. */
#pragma once

#include "daemon/node/node.h"

/* Grants a waiter's cores if its turn has come, and stores it either way. */
int waiters_try(struct node *node, struct claim *claim, struct pin_error *err);

/* Takes what has changed in the request of a claim that asks again. A holder that is now paused
 * gives its cores back. Returns whether to call waiters_try(). */
bool waiters_update(struct node *node, struct claim *claim, json_object *message);

/* One pass over the queue. It is the callback of node->service, and `context` is the node. */
void waiters_serve(evutil_socket_t fd, short what, void *context);
void waiters_serve_soon(struct node *node);

/* To be called when the CPUs, the drains or the waiters' parents have changed. Each waiter then
 * asks again, and hears what it now waits for, or why it can no longer run. */
void waiters_refit(struct node *node);
