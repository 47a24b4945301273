/* What every way of starting an agent on another host has in common. */
#pragma once

#include "launcher/reach/callback.h"
#include "launcher/wire/frame.h"

struct start_settings {
    const struct batch_starter *batch_starter; /* or NULL */
    char *inviter; /* for an agent: the batch system that starts its agents for the head, or NULL */
    char *address; /* by which those reach it; NULL for the head */
    struct port_range ports; /* at which an agent listens for those */
    struct strings command;  /* the remote shell and its arguments, before the host's name */
    char *agent;             /* pinrun's path on the first host */
    int64_t connect_timeout;
    int64_t ssh_reuse; /* for how long an ssh connection awaits the next launch; 0 for an agent */
};

/* As the deadline for ending a login: at once, and its connection is not to be reused. */
enum { HOST_IS_LOST = 0 };

/* None is called before the function that was given them returns. */
struct start_calls {
    /* The agent has started. Takes over `fd`. From a remote shell, `early` holds what has been read
     * from it, and `mark` is that of the link's packets; otherwise they are NULL. */
    void (*connected)(void *context, int fd, struct evbuffer *early, const char *mark);
    /* It could not be started. `why` gives the cause and the cure. May end the attempt. */
    void (*failed)(void *context, const char *why);
    /* What came on the remote shell's stderr after the agent started. */
    void (*printed)(void *context, const char *bytes, size_t length);
    /* The head is to get an invitation for this host. This one may be called at once. */
    void (*invite)(void *context, const char *ticket);
};

/* A request to the head: the batch system is to start an agent, which calls back. */
struct invitation {
    uint32_t host;
    const char *name;
    const char *address; /* to call, or NULL for the head's own */
    const char *ticket;
};

/* What comes of those, apart from the agents' calls. None is called before the request returns. */
struct invitation_calls {
    /* No agent will call. `why` gives the cause, and unless `try_shell`, the cure. */
    void (*refused)(void *context, uint32_t host, const char *why, bool try_shell);
    /* What the batch system's command, or one of its tasks, has written to stderr. */
    void (*printed)(void *context, uint32_t host, const char *bytes, size_t length);
    void *context;
};

/* For a "%.20s" that is not LINK_VERSION. */
#define OTHER_VERSION                                                           \
    "its pinrun speaks protocol version %.20s, and this one " LINK_VERSION "; " \
    "install the same release of Pin on every host"

/* What a remote command prints after GREETING_WORD if it finds no pinrun, and what that means. */
#define NO_AGENT "missing"
#define NOT_INSTALLED "Pin is not installed there; put pinrun at %s, or on that host's PATH"
