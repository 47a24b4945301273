/* A loopback port that stands in for a server which is only started when someone connects. */
#pragma once

#include "launcher/agent/wireup/loopback.h"

struct relay {
    struct event_base *base;
    /* Asked for each of the user's own connections. It may answer -1 to refuse it. */
    int (*port)(void *context);
    /* Sees a connection's first bytes before the server does, and again as more of them come.
     * Returns the client's number once they tell it, and until then -1. It may change them. */
    int (*identify)(char *bytes, size_t length);
    /* That client's connection is over, and the server has read all of it. */
    void (*closed)(size_t client);
    void *context;
    struct loopback_listener listener; /* set by relay_listen() */
};

/* Returns the port, or -1 if there is no loopback. The relay must last as long as the loop. */
int relay_listen(struct relay *relay);
