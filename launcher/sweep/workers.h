/* The agent's work in a sweep: it starts this host's slots, and passes frames to and from them. */
#ifndef PINRUN_SWEEP_WORKERS_H
#define PINRUN_SWEEP_WORKERS_H

#include <sys/queue.h>

#include "launcher/agent/setup/part.h"

struct workers {
    struct event_base *base;
    const struct uplink *up;
    struct part *part;

    LIST_HEAD(, workers_member) members;
};

/* Set the fields above the gap, and zero the rest. A FRAME_CLAIM for a new number opens a worker.
 */
void workers_obey(struct workers *workers, const struct frame *frame);

#endif
