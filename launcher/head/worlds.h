/* The worlds of one job: starting those that ranks spawn, and what passes between them. Each is a
 * job like any other, with agents of its own; they have the output and the ending in common. */
#ifndef PINRUN_HEAD_WORLDS_H
#define PINRUN_HEAD_WORLDS_H

#include "launcher/head/collective.h"
#include "launcher/head/names.h"
#include "launcher/head/world.h"

struct worlds {
    struct world_trees world_trees;
    struct world *first; /* borrowed; it stays to the end */
    json_object *first_jobspec;
    struct child *children; /* until each is over */
    struct collectives collectives;
    struct names names;
};

/* Begins the first world. Takes over the brief. */
void worlds_found(struct worlds *worlds, struct world *first, json_object *jobspec);

/* On the ending's news: lets output flow again, clears away the worlds that are over, and completes
 * the ending once all are. */
void worlds_tend(struct worlds *worlds);

void worlds_clear(struct worlds *worlds);

#endif
