/* While a job with --pick-hosts waits, surveys its hosts now and then for others that are free. */
#pragma once

#include "launcher/head/world.h"

struct repick {
    struct world *world;
    void (*picked)(void *context); /* job->entries has changed, but the plan not yet */
    void *context;

    struct event *timer;
    size_t *free_cores; /* these two by host */
    bool *is_asked;
    size_t nasked, npicks;
    int64_t began;
};

/* Set the fields above the gap, and zero the rest. */
void repick_start(struct repick *repick);
void repick_stop(struct repick *repick); /* also of a zeroed one */

/* Takes a FRAME_SURVEYED or FRAME_LOST, and ignores other frames. */
void repick_receive(struct repick *repick, const struct frame *frame);
