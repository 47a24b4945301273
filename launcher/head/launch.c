#include "launcher/head/launch.h"

#include "launcher/head/universe.h"

static void discover(struct launch *launch, const struct frame *frame)
{
    if (!world_discover(launch->world, frame))
        return;
    launch->phase = LAUNCH_ACQUIRING;
    acquire_start(&launch->acquire, launch->world);
}

void launch_start(struct launch *launch, struct world *world)
{
    *launch = (struct launch){.world = world};
    discover(launch, NULL);
}

static void start_ranks(struct launch *launch)
{
    struct world *world = launch->world;
    if (world->local.pid && world_uses_host(world, world->local.host))
        local_stand_by(&world->local);
    if (!world->info.universe)
        world->plan.world_info.universe =
            universe_size(world->job, &world->plan, launch->acquire.spare_cores);
    world->plan.world_info.absent_hardware = launch->acquire.absent_hardware;
    world->plan.world_info.rendezvous = launch->rendezvous;
    launch->phase = LAUNCH_RUNNING;
    running_start(&launch->running, world->base, world->job, &world->plan, world->ending);
}

static void acquire(struct launch *launch, const struct frame *frame)
{
    if (frame->type == FRAME_LOST && world_uses_host(launch->world, frame->host))
        world_lose_host(launch->world, frame);
    if (frame->type == FRAME_RENDEZVOUS && frame->host == launch->world->plan.parts->host) {
        json_object_put(launch->rendezvous);
        launch->rendezvous = json_object_get(frame->json);
    }
    if (!launch_is_over(launch) && acquire_receive(&launch->acquire, frame))
        start_ranks(launch);
}

static void run(struct launch *launch, const struct frame *frame)
{
    struct world *world = launch->world;
    bool is_local = frame->host == world->local.host;
    if (frame->type == FRAME_DONE && is_local)
        world->local.has_ranks = false;
    if (frame->type == FRAME_LOST && hwloc_bitmap_isset(launch->running.busy_hosts, frame->host))
        world_lose_host(world, frame);
    if (frame->type == FRAME_LOST && is_local)
        local_finish(&world->local, world->tree);
    running_receive(&launch->running, frame);
}

void launch_receive(struct launch *launch, const struct frame *frame)
{
    world_take_message(launch->world, frame);
    switch (launch->phase) {
    case LAUNCH_DISCOVERING:
        discover(launch, frame);
        break;
    case LAUNCH_ACQUIRING:
        acquire(launch, frame);
        break;
    case LAUNCH_RUNNING:
        run(launch, frame);
        break;
    }
    if (launch_is_over(launch))
        event_active(launch->world->ending->changed, EV_TIMEOUT, 0);
}

bool launch_is_over(const struct launch *launch)
{
    if (launch->phase == LAUNCH_RUNNING)
        return launch->running.nbusy == 0;
    return launch->world->ending->state.stage > STAGE_RUNNING;
}

void launch_clear(struct launch *launch)
{
    if (launch->phase == LAUNCH_RUNNING && launch->running.nbusy == 0)
        tree_dismiss(launch->world->tree);
    running_clear(&launch->running);
    acquire_clear(&launch->acquire);
    json_object_put(launch->rendezvous);
}
