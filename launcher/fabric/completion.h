/* Reading a verbs completion error from what an MPI library has printed. */
#pragma once

#include "launcher/fabric/record.h"

struct completion {
    struct outcome outcome; /* its size is 1 if the direction is known, and else 0 */
    bool may_be_tcp;        /* libfabric has the same words for its other providers */
    /* A library names the peer in one of these ways, if at all. */
    int peer_rank;            /* or -1 */
    char peer[PIN_PORT_TEXT]; /* a host's name, or an address as ports_addresses() has it */
};

/* Finds the error that says most about the cause. False if there is none. */
bool completion_find(const char *output, struct completion *found);
