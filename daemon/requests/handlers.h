/* The handlers of requests. To add one, declare it here and list it in dispatch.c. */
#pragma once

#include <sys/socket.h>

#include "daemon/node/node.h"

struct exchange {
    struct ucred peer; /* from the kernel: requests do not say who sent them */
    int connection;    /* borrowed */

    int fds[PIN_CLAIM_FDS]; /* to go with the reply; -1 at first, and the caller closes them */
    bool shuts_down;
};

/* A handler returns its reply, or NULL with `err` set unless memory ran out. */
struct call {
    struct node *node;
    json_object *message;
    struct exchange *exchange;
    struct pin_error err;
};

/* Returns the reply to one line, or NULL if memory ran out. */
json_object *dispatch_request(struct node *node, const char *line, size_t length,
                              struct exchange *exchange);

json_object *handle_claim(struct call *call);
json_object *handle_preview(struct call *call);
json_object *handle_started(struct call *call);
json_object *handle_news(struct call *call);
json_object *handle_end(struct call *call);
json_object *handle_survey(struct call *call);
json_object *handle_reserve(struct call *call);
json_object *handle_release(struct call *call);
json_object *handle_enter(struct call *call);
json_object *handle_drain(struct call *call);
json_object *handle_resume(struct call *call);
json_object *handle_used(struct call *call);
json_object *handle_usage(struct call *call);
json_object *handle_status(struct call *call);

/* Adds to the reply about a placed claim what its agent needs for counting its hours. */
void usage_describe_claim(json_object **reply, const struct node *node, const struct claim *claim);
