/* A loopback port that stands in for a server which is only started when someone connects. */
#ifndef PINRUN_AGENT_WIREUP_RELAY_H
#define PINRUN_AGENT_WIREUP_RELAY_H

#include "launcher/util/loop.h"

struct relay_server {
    /* Asked for each of the user's own connections. It may answer -1 to refuse it. */
    int (*port)(void *context);
    /* Sees a connection's first bytes before the server does, and again as more of them come.
     * Returns the client's number once they tell it, and until then -1. */
    int (*greeted)(void *context, const char *bytes, size_t length);
    /* That client's connection is over, and the server has read all of it. */
    void (*closed)(void *context, int client);
    void *context;
};

/* Returns the port, or -1 if there is no loopback. The relay lasts as long as the loop. */
int relay_listen(struct event_base *base, struct relay_server server);

#endif
