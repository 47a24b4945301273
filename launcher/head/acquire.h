/* Claiming a world's cores: connects acquire_state.h to the agents, a timer and the user. */
#pragma once

#include "launcher/head/acquire_state.h"
#include "launcher/head/pipeline_watch.h"
#include "launcher/head/repick.h"

struct acquire {
    struct acquire_state state;
    struct world *world;
    struct ordered_host *hosts; /* by position in the agreed order */
    size_t *positions;          /* by host */
    size_t *spare_cores;        /* by host: those still free after the grant */
    unsigned absent_hardware;   /* what all hosts that have granted lack */
    struct event *timer;
    char *reason; /* why it waits, or NULL if it never has */
    int64_t last_said;
    struct pipeline_watch pipeline; /* these two run while it waits */
    struct repick repick;
};

/* Once the world has its plan. */
void acquire_start(struct acquire *acquire, struct world *world);
void acquire_clear(struct acquire *acquire); /* also of a zeroed one */

/* Takes any frame. Returns true when every host has granted. */
bool acquire_receive(struct acquire *acquire, const struct frame *frame);
