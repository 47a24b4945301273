#include "launcher/head/stack_queries.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/head/stack_picture.h"
#include "launcher/head/world.h"

struct awaited {
    size_t world;
    uint32_t host, worker;
    char *name; /* the host's */
};

struct stack_query {
    int64_t number; /* from 1; an answer without one was not asked for */
    enum stack_request request;
    struct stack_picture picture;
    struct awaited *awaited;
    size_t nawaited;
    struct event *over;
    stack_handler *handler;
    void *context;
    LIST_ENTRY(stack_query) others;
};

static void stop_awaiting(struct stack_query *query, size_t index)
{
    free(query->awaited[index].name);
    query->awaited[index] = query->awaited[--query->nawaited];
}

/* Returns its text, which the caller frees. */
static char *close_query(struct stack_query *query)
{
    char *text = stack_picture_finish(&query->picture);
    for (size_t i = 0; i < query->nawaited; i++)
        free(query->awaited[i].name);
    LIST_REMOVE(query, others);
    event_drop(&query->over);
    free(query->awaited);
    free(query);
    return text;
}

static void on_over(void *context)
{
    struct stack_query *query = context;
    for (size_t i = 0; i < query->nawaited; i++)
        stack_picture_add_problem(&query->picture, query->awaited[i].name,
                                  "it has not answered in time; check it and the network");
    const struct stack_query closed = *query;
    char *text = close_query(query);
    closed.handler(closed.context, text, !closed.picture.lacks_stacks);
    free(text);
}

void stack_queries_clear(struct stack_queries *queries)
{
    for (struct stack_query *query = LIST_FIRST(&queries->open), *next; query; query = next) {
        next = LIST_NEXT(query, others);
        free(close_query(query));
    }
}

void stack_query_start(struct stack_queries *queries, enum stack_request request, int64_t patience,
                       stack_handler *handler, void *context)
{
    struct stack_query *query = xcalloc(1, sizeof *query);
    *query = (struct stack_query){.number = ++queries->last_number,
                                  .request = request,
                                  .picture.is_full = request == STACKS_IN_FULL,
                                  .over = timer_new(queries->base, on_over, query),
                                  .handler = handler,
                                  .context = context};
    LIST_INSERT_HEAD(&queries->open, query, others);
    queries->ask(queries->mode, query);
    timer_start(query->over, query->nawaited > 0 ? patience : 0);
}

void stack_query_send(struct stack_query *query, const struct world *world, uint32_t host,
                      uint32_t worker)
{
    json_object *json = PIN_OBJECT({"query", pin_json_int(query->number)},
                                   {"full", pin_json_bool(query->request == STACKS_IN_FULL)},
                                   {"if_mpi", pin_json_bool(query->request == STACKS_IF_MPI)});
    tree_send(world->tree, &(struct frame){FRAME_GET_STACKS, host, worker, .json = must(json)});
    query->awaited = xgrow(query->awaited, query->nawaited, sizeof *query->awaited);
    query->awaited[query->nawaited++] =
        (struct awaited){world->info.world, host, worker, xstrdup(world->job->hosts.items[host])};
}

static bool has_new_place(struct output *output, json_object *answer)
{
    bool is_new = pin_get(answer, "problem") && output_is_first(output, "no stacks");
    for (size_t i = 0; i < pin_get_length(answer, "stacks", NULL); i++) {
        char *place = stack_place(pin_get_item(answer, "stacks", i));
        is_new |= output_is_first(output, place);
        free(place);
    }
    return is_new;
}

/* Ranks often crash together, and tasks hang alike. Each place is shown once. */
static void show_unasked(struct output *output, const struct world *world,
                         const struct frame *frame)
{
    if (!has_new_place(output, frame->json))
        return;
    struct stack_picture picture = {0};
    stack_picture_add(&picture, world->info.world, world->job->hosts.items[frame->host],
                      frame->json);
    char *text = stack_picture_finish(&picture);
    if (pin_get(frame->json, "timed_out"))
        output_say(output, "the stacks of task %zu at its --task-timeout, innermost call first:",
                   (size_t)pin_get_int(frame->json, "timed_out", INT64_MAX, NULL));
    else
        output_say(output, "the stack at a crash, innermost call first:");
    output_add_remark(output, text, strlen(text));
    free(text);
}

static int64_t query_of(const struct frame *frame)
{
    return pin_get_int(frame->json, "query", INT64_MAX, NULL);
}

/* Whether nothing else will come from there. */
static bool settles(const struct frame *frame, const struct stack_query *query,
                    const struct awaited *awaited)
{
    if (frame->host != awaited->host)
        return false;
    if (frame->type == FRAME_DONE || frame->type == FRAME_LOST)
        return true;
    return frame->arg == awaited->worker &&
           (frame->type == FRAME_WORKER_CLOSED ||
            (frame->type == FRAME_STACKS && query_of(frame) == query->number));
}

static void receive(struct stack_query *query, size_t world, const struct frame *frame)
{
    for (size_t i = query->nawaited; i-- > 0;) {
        const struct awaited *awaited = &query->awaited[i];
        if (awaited->world != world || !settles(frame, query, awaited))
            continue;
        if (frame->type == FRAME_STACKS)
            stack_picture_add(&query->picture, world, awaited->name, frame->json);
        else if (frame->type == FRAME_LOST)
            stack_picture_add_problem(&query->picture, awaited->name,
                                      pin_get_text(frame->json, "text", NULL));
        stop_awaiting(query, i);
    }
    if (query->nawaited == 0)
        event_active(query->over, EV_TIMEOUT, 0);
}

void stack_queries_receive(struct stack_queries *queries, const struct world *world,
                           const struct frame *frame)
{
    if (frame->type == FRAME_STACKS && query_of(frame) == 0)
        show_unasked(queries->output, world, frame);
    struct stack_query *query;
    LIST_FOREACH (query, &queries->open, others)
        receive(query, world->info.world, frame);
}
