/* Clients' connections: reading a request and sending its reply. Users are answered in turn. */
#pragma once

#include "daemon/node/node.h"

/* Zero it, and set `node`. */
struct clients {
    struct node *node;
    size_t nconnections;
    LIST_HEAD(, user) users;
};

/* Takes over a new connection, which must not block. A shutdown request ends the node's loop. */
void clients_add(struct clients *clients, int fd);

/* The connection that asked for the shutdown stays open until the process exits, which is how its
 * client learns that the daemon is gone. */
void clients_clear(struct clients *clients);
