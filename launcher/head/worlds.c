#include "launcher/head/worlds.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/head/spawn.h"
#include "launcher/job/jobspec.h"
#include "launcher/util/exit.h"

/* A spawned world. */
struct child {
    struct world world; /* first, so that one leads to the other */
    struct job job;
    struct requester parent;
    struct child *next;
};

static void on_launched(void *context, struct world *world);
static void on_passed_on(void *context, struct world *world, const struct frame *frame);

static void begin(struct worlds *worlds, struct world *world, json_object *jobspec)
{
    static const struct world_calls calls = {on_launched, on_passed_on};
    struct world_trees *world_trees = &worlds->world_trees;
    world->calls = &calls;
    world->context = worlds;
    world_init(world, jobspec);
    world_trees->trees = xgrow(world_trees->trees, world_trees->count, sizeof *world_trees->trees);
    world_trees->trees[world_trees->count++] = world->tree;
    world_begin(world);
}

void worlds_found(struct worlds *worlds, struct world *first, json_object *jobspec)
{
    *worlds = (struct worlds){.first = first, .first_jobspec = json_object_get(jobspec)};
    begin(worlds, first, jobspec);
}

static int compare_to_rank(const void *key, const void *item)
{
    size_t wanted = *(const size_t *)key, rank = (size_t)((const struct planned_rank *)item)->rank;
    return (wanted > rank) - (wanted < rank);
}

/* NULL if the world has no such rank running. */
static const struct planned_rank *find_rank(const struct world *world, size_t rank, uint32_t *host)
{
    for (size_t i = 0; world && world->running.plan && i < world->plan.nparts; i++) {
        const struct planned_part *part = &world->plan.parts[i];
        const struct planned_rank *found =
            bsearch(&rank, part->ranks, part->nranks, sizeof *found, compare_to_rank);
        *host = (uint32_t)part->host;
        if (found)
            return found;
    }
    return NULL;
}

static const struct world *find_world(const struct worlds *worlds, size_t number)
{
    for (const struct child *child = worlds->children; child; child = child->next) {
        if (child->world.world_info.world == number)
            return &child->world;
    }
    return number == 0 ? worlds->first : NULL;
}

/* The head has changed its own limits by now, and all worlds' namespaces stem from one secret. */
static json_object *jobspec_child(const struct worlds *worlds, const struct job *job,
                                  struct pin_error *err)
{
    static const char *const kept[] = {"limits", "secret"};
    json_object *jobspec = jobspec_to_json(job, err);
    if (!jobspec)
        return NULL;
    for (size_t i = 0; i < PIN_COUNT(kept); i++)
        pin_json_put(&jobspec, kept[i], json_object_get(pin_get(worlds->first_jobspec, kept[i])));
    char *id = xformat("%s+%zu", pin_get_text(worlds->first_jobspec, "id", NULL),
                       worlds->world_trees.count);
    pin_json_put(&jobspec, "id", pin_json_text(id));
    free(id);
    return must(jobspec);
}

static int start_child(struct worlds *worlds, const struct segment *parent,
                       const struct requester *requester, json_object *request,
                       struct pin_error *err)
{
    const struct world *first = worlds->first;
    if (worlds->world_trees.count == MAX_WORLDS)
        return pin_fail(err, PIN_INVALID, "a job can do that %d times at most", MAX_WORLDS - 1);
    struct child *child = xcalloc(1, sizeof *child);
    json_object *jobspec = NULL;
    if (spawn_describe_job(&child->job, request, parent, first->job, err) < 0 ||
        !(jobspec = jobspec_child(worlds, &child->job, err))) {
        job_clear(&child->job);
        free(child);
        return -1;
    }
    child->world =
        (struct world){.job = &child->job,
                       .world_info = {.world = worlds->world_trees.count,
                                      .universe = first->plan.world_info.universe,
                                      .awaited = pin_get_bool(request, "awaited", NULL),
                                      .notes = json_object_get(pin_get(request, "notes"))},
                       .base = first->base,
                       .ending = first->ending,
                       .report = first->report};
    child->parent = *requester;
    child->next = worlds->children;
    worlds->children = child;
    local_fork(&child->world.local, &child->job, local_exec_agent);
    /* The head's other children are the job's own now. */
    child->world.local.adopts_orphans = first->local.adopts_orphans;
    begin(worlds, &child->world, jobspec);
    return 0;
}

static void spawn(struct worlds *worlds, const struct world *world,
                  const struct requester *requester, json_object *request)
{
    uint32_t host;
    const struct planned_rank *parent =
        find_rank(world, (size_t)pin_get_int(request, "rank", JOB_MAX_RANKS, NULL), &host);
    struct pin_error err;
    if (!parent || world->ending->stage != STAGE_RUNNING)
        requester_answer(requester, NULL);
    else if (start_child(worlds, &world->job->segments[parent->segment], requester, request, &err) <
             0)
        ending_fail(world->ending, FAILURE_ON_PURPOSE, EXIT_LAUNCHER,
                    "cannot spawn for rank %d: %s", parent->rank, err.text);
}

static void on_launched(void *context, struct world *world)
{
    (void)context;
    if (world->world_info.world > 0)
        requester_answer(&((struct child *)world)->parent,
                         must(PIN_OBJECT({"world", pin_json_int(world->world_info.world)})));
}

static int answer(struct worlds *worlds, const struct world *world, const struct frame *frame,
                  struct pin_error *err)
{
    struct requester requester = {&worlds->world_trees, world->world_info.world, frame->host,
                                  frame->arg};
    const char *verb = pin_get_text(frame->json, "verb", NULL);
    if (strcmp(verb, "publish") == 0)
        return names_publish(&worlds->names, &requester, frame->json, err);
    if (strcmp(verb, "spawn") == 0)
        spawn(worlds, world, &requester, frame->json);
    else if (strcmp(verb, "lookup") == 0)
        names_lookup(&worlds->names, &requester, frame->json);
    else
        names_unpublish(&worlds->names, &requester, frame->json);
    return 0;
}

/* To the agent of the next world and rank in the tag, if that is still there. */
static bool forward(const struct worlds *worlds, char **tag, struct frame frame)
{
    size_t number = strtoul(*tag, tag, 10), rank = strtoul(*tag, tag, 10);
    if (!find_rank(find_world(worlds, number), rank, &frame.host))
        return false;
    world_trees_send(&worlds->world_trees, number, &frame);
    return true;
}

static void route(const struct worlds *worlds, struct frame frame)
{
    char *tag = (char *)frame.body;
    if (!memchr(tag, '\0', frame.length))
        return;
    if (frame.type == FRAME_FETCHED)
        strtoul(tag, &tag, 10), strtoul(tag, &tag, 10);
    else if (forward(worlds, &tag, frame))
        return;
    frame.type = FRAME_FETCHED;
    forward(worlds, &tag, frame);
}

static void on_passed_on(void *context, struct world *world, const struct frame *frame)
{
    struct worlds *worlds = context;
    struct pin_error err;
    int result = 0;
    if (frame->type == FRAME_REQUEST)
        result = answer(worlds, world, frame, &err);
    else if (frame->type == FRAME_COLLECT)
        result =
            collectives_join(&worlds->collectives, &worlds->world_trees, &world->plan, frame, &err);
    else
        route(worlds, *frame);
    if (result < 0)
        ending_fail(world->ending, FAILURE_ON_PURPOSE, EXIT_LAUNCHER, "%s", err.text);
}

static void bury_first(struct worlds *worlds, struct child **list)
{
    struct child *child = *list;
    *list = child->next;
    worlds->world_trees.trees[child->world.world_info.world] = NULL;
    /* After a failure its parent is ended, and should not bury the cause under messages. */
    if (!child->world.running.plan && !child->world.ending->decided)
        requester_answer(&child->parent, NULL);
    world_clear(&child->world);
    json_object_put(child->world.world_info.notes);
    job_clear(&child->job);
    free(child);
}

void worlds_tend(struct worlds *worlds)
{
    running_resume_output(&worlds->first->running);
    for (struct child **list = &worlds->children; *list;) {
        running_resume_output(&(*list)->world.running);
        if (world_is_over(&(*list)->world))
            bury_first(worlds, list);
        else
            list = &(*list)->next;
    }
    if (!worlds->children && world_is_over(worlds->first))
        ending_complete(worlds->first->ending);
}

void worlds_clear(struct worlds *worlds)
{
    while (worlds->children)
        bury_first(worlds, &worlds->children);
    world_clear(worlds->first);
    collectives_clear(&worlds->collectives);
    names_clear(&worlds->names);
    json_object_put(worlds->first_jobspec);
    free(worlds->world_trees.trees);
}
