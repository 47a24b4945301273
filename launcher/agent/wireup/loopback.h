/* Ports on the loopback interface, which every user of the host can reach. */
#pragma once

#include "launcher/util/loop.h"

enum caller {
    CALLER_OWN_USER,
    CALLER_ROOT,
    CALLER_OTHER_USER,
    CALLER_UNKNOWN, /* this kernel does not tell who owns a socket */
};

struct loopback_listener {
    /* Takes over the connection, which does not block. */
    void (*accept)(void *context, int fd, enum caller caller);
    void *context;
};

/* Returns the port, or -1. It is open as long as the loop lasts, and borrows `listener`. */
int loopback_listen(struct event_base *base, struct loopback_listener *listener);

/* Whether another user has called any of the ports. */
bool loopback_had_stranger(void);

/* Returns a connection that does not block, or -1. */
int loopback_connect(int port);

/* Acknowledges what has been read, at once. A PMIx client leaves Nagle's algorithm on, so a request
 * that follows one without a reply, as in MPI_Finalize, would wait 40 ms for the delayed ACK. */
void loopback_acknowledge(int fd);

/* Turns Nagle's algorithm off for what a library in this process accepts at the port. */
void loopback_set_no_delay(int port);

/* False without a loopback interface, or if callers would be CALLER_UNKNOWN. */
bool loopback_knows_callers(void);
