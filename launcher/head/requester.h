/* Who sent a FRAME_REQUEST, and waits for the answer. */
#pragma once

#include "launcher/head/trees.h"

struct requester {
    const struct world_trees *world_trees;
    size_t world;
    uint32_t host, ticket;
};

/* Takes over `answer`; NULL says no. */
static inline void requester_answer(const struct requester *requester, json_object *answer)
{
    world_trees_send(
        requester->world_trees, requester->world,
        &(struct frame){FRAME_ANSWER, requester->host, requester->ticket, .json = answer});
}
