#include "launcher/head/trees.h"

void world_trees_send(const struct world_trees *world_trees, size_t world,
                      const struct frame *frame)
{
    if (world_trees->trees[world])
        tree_send(world_trees->trees[world], frame);
    else
        json_object_put(frame->json);
}

void world_trees_signal(const struct world_trees *world_trees, int signal)
{
    for (size_t world = 0; world < world_trees->count; world++)
        world_trees_send(world_trees, world,
                         &(struct frame){FRAME_SIGNAL, ALL_HOSTS, .arg = (uint32_t)signal});
}

void world_trees_flush(const struct world_trees *world_trees)
{
    for (size_t world = 0; world < world_trees->count; world++) {
        if (world_trees->trees[world])
            tree_flush(world_trees->trees[world]);
    }
}
