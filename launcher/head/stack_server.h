/* The head's end of `pinctl stacks`; see libpin/client/head_socket.h. Callers take turns. */
#pragma once

#include "launcher/head/stack_queries.h"

struct stack_server {
    struct stack_queries *queries;
    struct event *listener, *pause; /* NULL if it cannot listen, which does not stop the job */
    struct bufferevent *caller;     /* or NULL */
};

void stack_server_start(struct stack_server *server, struct stack_queries *queries);
void stack_server_clear(struct stack_server *server); /* also of a zeroed one */
