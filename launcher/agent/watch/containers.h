/* Binding podman's containers. One inherits its rank's mask, but then newer runtimes reset that,
 * and so does Linux before 6.2 when the container joins a cpuset. */
#pragma once

#include "launcher/agent/claim/cores.h"

struct container_watch {
    const struct cores *cores;
    const pid_t *pids; /* by local rank; 0 unless it is running */

    hwloc_bitmap_t awaited; /* the local ranks whose containers have yet to be seen */
    struct event *timer;
    int64_t started;
};

/* Set the fields above the gap, and zero the rest. */
void container_watch_start(struct container_watch *watch);
void container_watch_stop(struct container_watch *watch); /* also a zeroed one */
