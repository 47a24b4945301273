/* What every way of starting an agent on another host has in common. */
#pragma once

#include "launcher/util/loop.h"
#include "launcher/wire/frame.h"

struct start_settings {
    const struct batch_starter *batch_starter; /* or NULL */
    struct strings command; /* the remote shell and its arguments, before the host's name */
    char *agent;            /* pinrun's path on the first host */
    int64_t connect_timeout;
};

/* None is called before the function that was given them returns. */
struct start_calls {
    /* The agent has started. Takes over `fd`. From a remote shell, `early` holds what has been read
     * from it, and `mark` is that of the link's packets; otherwise they are NULL. */
    void (*connected)(void *context, int fd, struct evbuffer *early, const char *mark);
    /* It could not be started. `why` gives the cause and the cure. May end the attempt. */
    void (*failed)(void *context, const char *why);
    /* What came on the remote shell's stderr after the agent started. */
    void (*printed)(void *context, const char *bytes, size_t length);
};

/* For a "%.20s" that is not LINK_VERSION. */
#define OTHER_VERSION                                                           \
    "its pinrun speaks protocol version %.20s, and this one " LINK_VERSION "; " \
    "install the same release of Pin on every host"
