/* CPUs that go offline under a job. The kernel frees a thread that has none left to run anywhere,
 * and never binds it again. */
#ifndef PINRUN_AGENT_WATCH_HOTPLUG_H
#define PINRUN_AGENT_WATCH_HOTPLUG_H

#include "launcher/wire/uplink.h"
#include "libpin/place/placement.h"

struct cpu_hotplug {
    const struct uplink *up;
    const struct pin_placement *placement;
    const pid_t *pids;      /* by local rank; 0 once it has ended */
    int events;             /* the kernel's, about devices; -1 if they cannot be had */
    hwloc_bitmap_t online;  /* at the last look, or NULL */
    hwloc_bitmap_t offline; /* those that have gone since the job began, and are still away */
    hwloc_bitmap_t touched; /* the same, and those that are only just back */
    unsigned passes;        /* of binding, still to come */
};

/* Borrows its arguments, and lasts as long as the process. */
void cpu_hotplug_init(struct cpu_hotplug *cpu_hotplug, const struct uplink *up,
                      const struct pin_placement *placement, const pid_t pids[]);

/* Reads one event, and returns whether it calls for cpu_hotplug_mend(). */
bool cpu_hotplug_hear(struct cpu_hotplug *cpu_hotplug);

/* Tells the user of a change, and binds the ranks again. To be called now and then, and a few times
 * soon after a change. Returns whether they are now where Pin can answer for their masks. */
bool cpu_hotplug_mend(struct cpu_hotplug *cpu_hotplug);

#endif
