/* Barriers and fences across hosts and worlds: each gives its bytes, and all get everyone's. */
#pragma once

#include "launcher/head/trees.h"
#include "launcher/job/plan.h"

/* Starts zeroed. */
struct collectives {
    struct collective *under_way; /* oldest first */
    size_t bytes;                 /* in those */
    uint32_t ncompleted;
};

/* Takes a FRAME_COLLECT from the world of this plan. Fails if that would be too much to keep. */
int collectives_join(struct collectives *all, const struct world_trees *world_trees,
                     const struct plan *plan, const struct frame *frame, struct pin_error *err);
void collectives_clear(struct collectives *all);
