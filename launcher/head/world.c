#include "launcher/head/world.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/head/universe.h"
#include "launcher/util/exit.h"

static const char *name_of(const struct world *world, const struct frame *frame)
{
    return world->job->hosts.items[frame->host];
}

/* "spawned world N: " if it is one, and "HOST: " if one is given and not obvious. The result lasts
 * until the next call. */
static const char *prefix_for(const struct world *world, const char *host)
{
    static char prefix[320];
    size_t number = world->world_info.world;
    int used = snprintf(prefix, sizeof prefix, "spawned world %zu: ", number);
    bool obvious = !host || (world->job->hosts.count == 1 && local_is_named(world->job, 0));
    snprintf(prefix + (number ? used : 0), sizeof prefix - (size_t)used, "%s%s",
             obvious ? "" : host, obvious ? "" : ": ");
    return prefix;
}

static void finish_with_result(struct world *world)
{
    world->has_result = true;
    ending_complete(world->ending);
}

static void plan_when_heard(struct world *world)
{
    if (world->discovery.nunheard > 0 || world->acquire.plan || world_is_over(world))
        return;
    if (world->census) {
        finish_with_result(world);
        return;
    }
    struct pin_error err;
    int planned = discovery_plan(&world->discovery, &world->plan, &err);
    world->plan.world_info = world->world_info;
    if (planned < 0)
        ending_fail(world->ending, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s%s", prefix_for(world, NULL),
                    err.text);
    else if (planned)
        acquire_start(&world->acquire, world->base, world->job, &world->plan,
                      world->discovery.orders, world->ending);
}

static bool has_work_on(const struct world *world, uint32_t host)
{
    if (world->running.plan)
        return hwloc_bitmap_isset(world->running.busy_hosts, host);
    return world->acquire.plan &&
           world->acquire.bids[world->acquire.bid_of_host[host]].host == host;
}

static void launch_when_granted(struct world *world, const struct frame *frame)
{
    world->spare_cores[frame->host] =
        (size_t)pin_get_int(frame->json, "spare_cores", PIN_MAX_CPUS, NULL);
    if (!world->acquire.plan || world_is_over(world) || !acquire_receive(&world->acquire, frame))
        return;
    if (world->job->dry_run) {
        finish_with_result(world);
        return;
    }
    if (world->local.pid && has_work_on(world, world->local.host))
        local_stand_by(&world->local);
    if (!world->world_info.universe)
        world->plan.world_info.universe =
            universe_size(world->job, &world->plan, world->spare_cores);
    running_start(&world->running, world->base, world->job, &world->plan, world->ending);
    world->calls->launched(world->context, world);
}

static void on_lost(struct world *world, const struct frame *frame)
{
    const char *why = pin_get_text(frame->json, "text", NULL);
    bool optional = world->census || world->job->pick_hosts;
    if (has_work_on(world, frame->host) &&
        world->ending->interrupted) /* a batch system's deletion */
        ending_fail(world->ending, FAILURE_OF_HOST, EXIT_SIGNAL + SIGKILL, NULL);
    else if (has_work_on(world, frame->host) || (!world->acquire.plan && !optional))
        ending_fail(world->ending, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s%s: %s",
                    prefix_for(world, NULL), name_of(world, frame), why);
    else if (!world->acquire.plan && !world->census)
        output_say(world->ending->output, "warning: leaving out %s: %s", name_of(world, frame),
                   why);
    if (frame->host == world->local.host && world->running.plan)
        local_finish(&world->local, world->tree);
}

/* A library reads only at its start whether to yield, so for a parent it is too late. */
static void warn(struct world *world, const struct frame *frame, const char *text)
{
    const char *kind = pin_get_text(frame->json, "kind", NULL);
    bool crowds_parent = world->world_info.world > 0 && strcmp(kind, "shared") == 0;
    if (output_is_news(world->ending->output, kind))
        output_say(world->ending->output, "warning: %s%s%s",
                   prefix_for(world, name_of(world, frame)), text,
                   crowds_parent
                       ? "; messages may take milliseconds, and pin-dynamic(7) has the cure"
                       : "");
}

static void on_text(struct world *world, const struct frame *frame)
{
    const char *text = pin_get_text(frame->json, "text", NULL);
    int status = (int)pin_get_int(frame->json, "status", 255, NULL);
    /* The rank is then pinrun itself, and has said why. */
    bool is_explained = (world->job->check_fabric && status == EXIT_FAILURE) ||
                        (world->job->autotune_rounds && frame->arg == FAILURE_OF_RANK);
    if (frame->type == FRAME_FAILED && is_explained)
        ending_fail(world->ending, frame->arg, status, NULL);
    else if (frame->type == FRAME_FAILED)
        ending_fail(world->ending, frame->arg, status, "%s%s",
                    prefix_for(world, frame->arg == FAILURE_OF_HOST ? name_of(world, frame) : NULL),
                    text);
    else if (frame->type == FRAME_NOTE)
        output_say(world->ending->output, "%s%s", prefix_for(world, NULL), text);
    else
        warn(world, frame, text);
}

static void on_remote_stderr(struct world *world, const struct frame *frame)
{
    struct evbuffer *bytes = must(evbuffer_new());
    evbuffer_add(bytes, frame->body, frame->length);
    output_add_remark(world->ending->output, bytes);
    evbuffer_free(bytes);
}

static void handle(void *context, const struct frame *frame)
{
    struct world *world = context;
    enum frame_type type = frame->type;
    if (type == FRAME_LOST && !world->errand)
        on_lost(world, frame);
    if (type == FRAME_DONE && frame->host == world->local.host)
        world->local.has_ranks = false;

    if (type == FRAME_FAILED || type == FRAME_NOTE || type == FRAME_WARNING) {
        on_text(world, frame);
    } else if (type == FRAME_STDERR && frame->arg == NO_RANK) {
        on_remote_stderr(world, frame);
    } else if (type == FRAME_USED) {
        report_add(world->report, world->world_info.world, frame->json);
    } else if (world->errand) {
        world->errand->receive(world->errand, frame);
    } else if (type == FRAME_REQUEST || type == FRAME_COLLECT || type == FRAME_FETCH ||
               type == FRAME_FETCHED) {
        world->calls->passed_on(world->context, world, frame);
    } else if (world->running.plan) {
        running_receive(&world->running, frame);
    } else if (type == FRAME_GRANTED || type == FRAME_WAITING) {
        launch_when_granted(world, frame);
    } else if (type == FRAME_SURVEYED || type == FRAME_STATUS || type == FRAME_LOST) {
        discovery_receive(&world->discovery, frame);
        plan_when_heard(world);
    }
}

static void deliver(void *context, const struct frame *frame)
{
    struct world *world = context;
    frame_dispatch(frame, handle, world);
    if (world_is_over(world))
        event_active(world->ending->news, EV_TIMEOUT, 0);
}

static struct tree *make_tree(struct world *world, json_object *jobspec)
{
    const struct job *job = world->job;
    struct tree_settings settings = {.start = {.through_batch = job->starter == START_DEFAULT,
                                               .command = strings_copy(&job->remote_shell),
                                               .agent = xown_program(),
                                               .connect_timeout = job->connect_timeout},
                                     .link_timeout = job->link_timeout,
                                     .fanout = job->fanout,
                                     .nhosts = job->hosts.count,
                                     .jobspec = jobspec};
    if (settings.start.command.count == 0)
        strings_add(&settings.start.command, "ssh");
    return tree_create(world->base, &settings, deliver, world);
}

void world_init(struct world *world, json_object *jobspec)
{
    world->tree = make_tree(world, jobspec);
    world->spare_cores = xcalloc(world->job->hosts.count, sizeof *world->spare_cores);
    discovery_init(&world->discovery, world->job, world->tree, &world->local);
}

void world_begin(struct world *world)
{
    if (world->errand)
        world->errand->start(world->errand, world->base, world->ending, &world->discovery);
    else if (world->census)
        discovery_ask_all(&world->discovery, FRAME_GET_STATUS);
    else
        plan_when_heard(world);
}

bool world_is_over(const struct world *world)
{
    if (world->running.plan)
        return world->running.nbusy == 0;
    return !world->errand && world->ending->stage > STAGE_RUNNING;
}

void world_clear(struct world *world)
{
    local_finish(&world->local, world->tree);
    if (world->running.plan && world->running.nbusy == 0)
        tree_dismiss(world->tree);
    tree_destroy(world->tree);
    running_clear(&world->running);
    acquire_clear(&world->acquire);
    plan_clear(&world->plan);
    discovery_clear(&world->discovery);
    free(world->spare_cores);
}
