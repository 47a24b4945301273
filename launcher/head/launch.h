/* Takes one world through a launch's phases: discovering hosts, acquiring cores, running. */
#pragma once

#include "launcher/head/acquire.h"
#include "launcher/head/running.h"

enum launch_phase {
    LAUNCH_DISCOVERING, /* starting agents and planning: world.h */
    LAUNCH_ACQUIRING,   /* claiming cores: acquire.h */
    LAUNCH_RUNNING,     /* until every host is done: running.h */
};

struct launch {
    struct world *world;
    enum launch_phase phase;
    struct acquire acquire;
    json_object *rendezvous; /* of a --torch job */
    struct running running;
};

void launch_start(struct launch *launch, struct world *world);
void launch_receive(struct launch *launch, const struct frame *frame);

/* Whether its ranks have ended, or will never start. */
bool launch_is_over(const struct launch *launch);

/* Before world_clear(). */
void launch_clear(struct launch *launch);
