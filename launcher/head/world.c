#include "launcher/head/world.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "launcher/batch/batch.h"
#include "launcher/util/exit.h"

static void deliver(void *context, const struct frame *frame)
{
    const struct world *world = context;
    frame_dispatch(frame, world->receive, world->context);
}

void world_init(struct world *world, json_object *jobspec)
{
    const struct job *job = world->job;
    /* A connection that is opened inside a job would be one of that job's processes. */
    bool is_inside_job = world->info.world > 0 || pin_getenv("PIN_JOB", NULL) || batch_is_inside();
    struct tree_settings settings = {
        .start = {.batch_starter = job->starter == START_DEFAULT ? batch_find_starter() : NULL,
                  .command = strings_copy(&job->remote_shell),
                  .agent = xown_program(),
                  .connect_timeout = job->connect_timeout,
                  .ssh_reuse = is_inside_job ? 0 : job->ssh_reuse},
        .link_timeout = job->link_timeout,
        .fanout = job->fanout,
        .nhosts = job->hosts.count,
        .jobspec = jobspec};
    if (settings.start.command.count == 0)
        strings_add(&settings.start.command, "ssh");
    world->jobspec = jobspec;
    world->tree = tree_create(world->base, &settings, deliver, world);

    struct world_trees *all = world->ending->world_trees;
    all->trees = xgrow(all->trees, all->count, sizeof *all->trees);
    all->trees[all->count++] = world->tree;
    discovery_init(&world->discovery, world->job, world->tree, &world->local);
}

void world_note_other(struct world *world, const struct world *other)
{
    world->discovery.picks_among_asked = world->job->pick_hosts;
    spawn_hosts_note(&world->spawn_hosts, &other->discovery, &other->plan);
}

void world_clear(struct world *world)
{
    world->ending->world_trees->trees[world->info.world] = NULL;
    local_finish(&world->local, world->tree);
    tree_destroy(world->tree);
    plan_clear(&world->plan);
    spawn_hosts_clear(&world->spawn_hosts);
    discovery_clear(&world->discovery);
}

/* "spawned world N: " if it is one, and "HOST: " if one is given and not obvious. The result lasts
 * until the next call. */
static const char *prefix_for(const struct world *world, const char *host)
{
    static char prefix[320];
    size_t number = world->info.world;
    int used = snprintf(prefix, sizeof prefix, "spawned world %zu: ", number);
    bool obvious = !host || (world->job->hosts.count == 1 && local_is_named(world->job, 0));
    snprintf(prefix + (number ? used : 0), sizeof prefix - (size_t)used, "%s%s",
             obvious ? "" : host, obvious ? "" : ": ");
    return prefix;
}

void world_lose_host(const struct world *world, const struct frame *frame)
{
    if (world->ending->state.interrupt) /* a batch system's deletion */
        ending_fail(world->ending, FAILURE_OF_HOST, EXIT_SIGNAL + SIGKILL, NULL);
    else
        ending_fail(world->ending, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s%s: %s",
                    prefix_for(world, NULL), world->job->hosts.items[frame->host],
                    pin_get_text(frame->json, "text", NULL));
}

bool world_discover(struct world *world, const struct frame *frame)
{
    if (frame && frame->type != FRAME_SURVEYED && frame->type != FRAME_LOST)
        return false;
    if (frame)
        discovery_receive(&world->discovery, frame);
    if (frame && frame->type == FRAME_LOST && world->job->pick_hosts)
        output_say(world->ending->output, "warning: leaving out %s: %s",
                   world->job->hosts.items[frame->host], pin_get_text(frame->json, "text", NULL));
    else if (frame && frame->type == FRAME_LOST)
        world_lose_host(world, frame);
    if (world->discovery.nunanswered > 0 || world->ending->state.stage > STAGE_RUNNING)
        return false;
    if (world->discovery.picks_among_asked && !world->discovery.picked)
        spawn_hosts_survey(&world->spawn_hosts, &world->discovery);

    struct pin_error err;
    int planned = discovery_plan(&world->discovery, &world->plan, &err);
    world->plan.world_info = world->info;
    if (planned < 0)
        ending_fail(world->ending, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s%s", prefix_for(world, NULL),
                    err.text);
    return planned > 0;
}

bool world_uses_host(const struct world *world, uint32_t host)
{
    for (size_t i = 0; i < world->plan.nparts; i++) {
        if (world->plan.parts[i].host == host)
            return true;
    }
    return false;
}

void world_send_part(const struct world *world, const struct planned_part *part, size_t nhosts)
{
    json_object *ranks = json_object_new_array();
    for (size_t i = 0; i < part->nranks; i++)
        pin_json_append(&ranks, PIN_OBJECT({"rank", pin_json_int(part->ranks[i].rank)},
                                           {"segment", pin_json_int(part->ranks[i].segment)}));
    json_object *json = PIN_OBJECT({"request", pin_request_to_json(&part->request)},
                                   {"ranks", ranks}, {"alone", pin_json_bool(nhosts == 1)});
    if (world->local.pid && part->host == world->local.host)
        pin_json_put(&json, "variables", strings_to_json(tree_step_variables(world->tree)));
    tree_send(world->tree, &(struct frame){FRAME_PART, (uint32_t)part->host, .json = must(json)});
}

void world_ask_for_cores(const struct world *world, enum frame_type type, uint32_t host,
                         uint32_t arg, enum pin_when_full when_full)
{
    json_object *json = PIN_OBJECT({"when_full", pin_json_text(pin_when_full_names[when_full])});
    tree_send(world->tree, &(struct frame){type, host, arg, .json = must(json)});
}

/* A library reads only at its start whether to yield, so for a parent it is too late. */
static void warn(const struct world *world, const char *host, const char *kind, const char *text)
{
    bool slows_parent = world->info.world > 0 && strcmp(kind, "shared") == 0;
    if (output_is_first(world->ending->output, kind))
        output_say(world->ending->output, "warning: %s%s%s", prefix_for(world, host), text,
                   slows_parent ? "; messages may take milliseconds, so leave cores free for "
                                  "spawned ranks, or set OMPI_MCA_mpi_yield_when_idle=1"
                                : "");
}

void world_take_message(const struct world *world, const struct frame *frame)
{
    const char *host = world->job->hosts.items[frame->host];
    const char *text = pin_get_text(frame->json, "text", NULL);
    if (frame->type == FRAME_FAILED)
        ending_fail(world->ending, frame->arg,
                    (int)pin_get_int(frame->json, "status", UINT8_MAX, NULL), "%s%s",
                    prefix_for(world, frame->arg == FAILURE_OF_HOST ? host : NULL), text);
    else if (frame->type == FRAME_NOTE)
        output_say(world->ending->output, "%s%s", prefix_for(world, NULL), text);
    else if (frame->type == FRAME_WARNING)
        warn(world, host, pin_get_text(frame->json, "kind", NULL), text);
    else if (frame->type == FRAME_SHELL_STDERR)
        output_add_remark(world->ending->output, frame->body, frame->length);
}
