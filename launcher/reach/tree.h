/* The agents below the head or below another agent: starts them, and routes frames to and from
 * them. Beyond `fanout` hosts, each of those is the parent of some of the others. */
#pragma once

#include "launcher/reach/start.h"
#include "launcher/wire/link.h"

struct tree_settings {
    struct start_settings start;
    int64_t link_timeout;
    size_t fanout;
    bool is_relay;        /* an agent's tree, and not the head's */
    bool echoes;          /* of a relay: the head answers tree_is_echo() frames */
    size_t nhosts;        /* of the whole job */
    json_object *jobspec; /* handed to every agent */
};

struct tree_host {
    uint32_t index; /* in job->hosts */
    const char *name;
};

struct tree;

/* Takes over the settings. `deliver` gets every frame from below, unparsed; a host that cannot be
 * reached or is no longer there sends FRAME_LOST. */
struct tree *tree_create(struct event_base *base, struct tree_settings *settings,
                         void (*deliver)(void *, const struct frame *), void *context);

/* An agent's own tree, from the FRAME_SETUP that came over `up`, where all its frames go. */
struct tree *tree_continue(struct event_base *base, json_object *setup, struct link *up);

/* Closes the links, which ends the agents, and waits a moment for them. Accepts NULL. */
void tree_destroy(struct tree *tree);

/* When every host is done, ends the remote shells, so that tree_destroy() need not wait. */
void tree_dismiss(struct tree *tree);

void tree_start(struct tree *tree, const struct tree_host hosts[], size_t count);

/* What the ranks of the adopted agent need of the step that has started the others. */
const struct strings *tree_step_variables(const struct tree *tree);

/* Adds the agent on this machine, taking over its socket. */
void tree_adopt(struct tree *tree, struct tree_host host, int socket);

/* To frame->host, or to ALL_HOSTS. Takes over frame->json. */
void tree_send(struct tree *tree, const struct frame *frame);

/* An agent sends signal 0 to learn whether the head runs. */
bool tree_is_echo(const struct frame *frame);

/* Sends what is queued, without waiting for the loop. */
void tree_flush(struct tree *tree);

/* Whether this child of the caller is one of the remote shells, their heartbeat, or a step. */
bool tree_has_process(const struct tree *tree, pid_t pid);
