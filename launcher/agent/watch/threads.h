/* Warnings about ranks that run more threads than they have CPUs, or leave their claim. */
#pragma once

#include "launcher/agent/setup/part.h"
#include "launcher/agent/watch/hotplug.h"
#include "libpin/place/placement.h"

struct thread_watch {
    const struct uplink *up;
    const struct part *part;
    const struct pin_placement *placement;
    const pid_t *pids; /* by local rank; 0 once it has ended */
    bool bound;        /* false on a pretend machine */
    hwloc_const_bitmap_t
        former; /* CPUs that the job has left, where new threads may start; or NULL */

    struct event *timer;
    int64_t interval;
    struct thread_history *histories; /* by local rank */
    struct cpu_hotplug hotplug;
};

/* Set the fields above the gap first. Samples less and less often, until a CPU comes or goes. */
void thread_watch_start(struct thread_watch *watch, struct event_base *base);

/* Warns if a program that uses OpenMP gets one core where its author expected more. */
void thread_watch_check_programs(const struct part *part, const struct uplink *up);
