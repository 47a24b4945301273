/* Asking a job's hosts for their stacks, and showing those of crashes and of tasks that time out.
 */
#pragma once

#include <sys/queue.h>

#include "launcher/head/output.h"
#include "launcher/wire/frame.h"

struct stack_query;
struct world;

enum stack_request {
    STACKS_ON_SCREEN,
    STACKS_IN_FULL,
    STACKS_IF_MPI, /* on a screen, from hosts where a process has loaded an MPI library */
};

struct stack_queries {
    struct event_base *base;
    struct output *output;
    /* The mode's: calls stack_query_send() for whatever runs ranks or a task. */
    void (*ask)(void *mode, struct stack_query *query);
    void *mode;

    LIST_HEAD(, stack_query) open;
    int64_t last_number;
};

/* Set the fields above the gap, and zero the rest. No handler is called after this. */
void stack_queries_clear(struct stack_queries *queries);

/* `text` is empty if nothing runs. */
typedef void stack_handler(void *context, const char *text, bool is_complete);

/* Calls the handler from the loop, when all have answered or after `patience`. */
void stack_query_start(struct stack_queries *queries, enum stack_request request, int64_t patience,
                       stack_handler *handler, void *context);

/* `worker` is 0 unless the job is a sweep. */
void stack_query_send(struct stack_query *query, const struct world *world, uint32_t host,
                      uint32_t worker);

/* Takes every frame. */
void stack_queries_receive(struct stack_queries *queries, const struct world *world,
                           const struct frame *frame);
