/* A child of the head that writes a newline into each remote shell now and then. It goes on while
 * the head is stopped, and dies with it, so agents can tell a stopped job from a lost host. The
 * newlines fall between the packets of the link. */
#pragma once

#include "launcher/util/alloc.h"

/* Set the interval, and zero the rest. */
struct heartbeat {
    int64_t interval;
    pid_t pid; /* 0 until there is a socket to write to */
    int control;
};

/* The child keeps a copy of the socket, until its other end closes or heartbeat_stop(). */
void heartbeat_add(struct heartbeat *heartbeat, int socket);

void heartbeat_stop(struct heartbeat *heartbeat);
