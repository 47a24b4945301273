/* The mode of --dry-run: it asks each host where the ranks would go, and prints that. */

#include <stdlib.h>

#include "launcher/head/head.h"
#include "launcher/head/preview.h"
#include "launcher/util/exit.h"

struct dry_run {
    struct world *world;
    struct pin_placement *placements; /* by part; NULL until there is a plan */
    size_t nunanswered;
    unsigned absent_hardware; /* what all hosts that have answered lack */
    struct strings tuning;
};

static void ask_when_planned(struct dry_run *dry_run, const struct frame *frame)
{
    struct world *world = dry_run->world;
    const struct plan *plan = &world->plan;
    if (!world_discover(world, frame))
        return;
    dry_run->placements = xcalloc(plan->nparts, sizeof *dry_run->placements);
    dry_run->nunanswered = plan->nparts;
    dry_run->absent_hardware = INT32_MAX;
    for (size_t i = 0; i < plan->nparts; i++) {
        world_send_part(world, &plan->parts[i], plan->nparts);
        world_ask_for_cores(world, FRAME_PREVIEW, (uint32_t)plan->parts[i].host, (uint32_t)i,
                            world->job->when_full);
    }
}

static void start(void *self, struct world *world)
{
    struct dry_run *dry_run = self;
    dry_run->world = world;
    ask_when_planned(dry_run, NULL);
}

/* Each host answers for its own hardware, so the one that has every kind speaks for the job. */
static void take_tuning(struct dry_run *dry_run, json_object *answer)
{
    unsigned absent = (unsigned)pin_get_int(answer, "absent", INT32_MAX, NULL);
    if (dry_run->absent_hardware & ~absent)
        strings_clear(&dry_run->tuning);
    dry_run->absent_hardware &= absent;
    if (dry_run->tuning.count == 0 && absent == dry_run->absent_hardware)
        dry_run->tuning = strings_from_json(answer, "tuning");
}

static void take_placement(struct dry_run *dry_run, const struct frame *frame)
{
    struct ending *ending = dry_run->world->ending;
    struct pin_error err = {0};
    if (pin_placement_from_json(&dry_run->placements[frame->arg], frame->json, &err) < 0)
        ending_fail(ending, FAILURE_OF_HOST, EXIT_LAUNCHER, "%s", err.text);
    take_tuning(dry_run, frame->json);
    if (--dry_run->nunanswered == 0)
        ending_complete(ending);
}

static void receive(void *self, const struct frame *frame)
{
    struct dry_run *dry_run = self;
    const struct world *world = dry_run->world;
    world_take_message(world, frame);
    if (!dry_run->placements)
        ask_when_planned(dry_run, frame);
    else if (frame->type == FRAME_PREVIEWED && frame->arg < world->plan.nparts)
        take_placement(dry_run, frame);
    else if (frame->type == FRAME_LOST && world_uses_host(world, frame->host))
        world_lose_host(world, frame);
}

static int finish(void *self, int status)
{
    struct dry_run *dry_run = self;
    const struct world *world = dry_run->world;
    if (status == 0)
        preview_print(world->job, &world->plan, dry_run->placements, &dry_run->tuning);
    for (size_t i = 0; dry_run->placements && i < world->plan.nparts; i++)
        pin_placement_clear(&dry_run->placements[i]);
    free(dry_run->placements);
    strings_clear(&dry_run->tuning);
    return status;
}

int mode_dry_run(struct job *job)
{
    static const struct mode mode = {start, receive, NULL, finish, NULL};
    if (!job->topology)
        return head_run(job, &mode, &(struct dry_run){0});
    setenv("HWLOC_PLUGINS_PATH", "", 1); /* they are slow to load, and Pin uses none */
    return preview_pretend(job);
}
