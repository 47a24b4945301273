/* The listening socket: creating it, accepting connections, and noticing its deletion. */
#pragma once

#include "daemon/node/node.h"

struct server;

/* Listens in the folder `dir`, which the caller has locked. A shutdown request ends the
 * node's loop. */
struct server *server_create(struct node *node, int dir, struct pin_error *err);

/* Fails if the socket or the claims have been deleted, which also ends the loop. */
int server_check(const struct server *server, struct pin_error *err);

void server_destroy(struct server *server); /* accepts NULL */
