/* Sending frames to the agents of any world, or of all. The first world is number 0. */
#pragma once

#include "launcher/reach/tree.h"

struct world_trees {
    struct tree **trees; /* borrowed, by world; NULL once it is over */
    size_t count;
};

/* As tree_send(). Nothing is sent to a world that is over. */
void world_trees_send(const struct world_trees *world_trees, size_t world,
                      const struct frame *frame);

/* To every rank of every world. */
void world_trees_signal(const struct world_trees *world_trees, int signal);

/* Before the head stops itself: as tree_flush(). */
void world_trees_flush(const struct world_trees *world_trees);
