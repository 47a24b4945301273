#include "launcher/head/forest.h"

void forest_send(const struct forest *forest, size_t world, const struct frame *frame)
{
    if (forest->trees[world])
        tree_send(forest->trees[world], frame);
    else
        json_object_put(frame->json);
}

void forest_signal(const struct forest *forest, int signal)
{
    for (size_t world = 0; world < forest->count; world++)
        forest_send(forest, world,
                    &(struct frame){FRAME_SIGNAL, ALL_HOSTS, .arg = (uint32_t)signal});
}

void forest_flush(const struct forest *forest)
{
    for (size_t world = 0; world < forest->count; world++) {
        if (forest->trees[world])
            tree_flush(forest->trees[world]);
    }
}
