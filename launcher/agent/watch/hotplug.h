/* Binding ranks again when CPUs go offline and come back. The kernel lets a thread that has no
 * CPU left run anywhere, and never binds it again. */
#pragma once

#include "launcher/wire/uplink.h"
#include "libpin/place/placement.h"

struct cpu_hotplug {
    const struct uplink *up;
    const struct pin_placement *placement;
    const pid_t *pids;      /* by local rank; 0 once it has ended */
    int events;             /* the kernel's, about devices; -1 if they cannot be had */
    hwloc_bitmap_t online;  /* at the last check, or NULL */
    hwloc_bitmap_t offline; /* those that have gone since the job began, and are still away */
    hwloc_bitmap_t touched; /* the same, and those that are only just back */
    unsigned passes;        /* of binding, still to come */
};

/* Borrows its arguments, and lasts as long as the process. */
void cpu_hotplug_init(struct cpu_hotplug *hotplug, const struct uplink *up,
                      const struct pin_placement *placement, const pid_t pids[]);

/* Reads one event, and returns whether it calls for cpu_hotplug_rebind(). */
bool cpu_hotplug_read_event(struct cpu_hotplug *hotplug);

/* Tells the user of a change, and binds the ranks again. To be called now and then, and a few times
 * soon after a change. Returns whether their masks are now as Pin set them. */
bool cpu_hotplug_rebind(struct cpu_hotplug *hotplug);
