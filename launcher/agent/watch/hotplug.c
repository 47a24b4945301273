#include "launcher/agent/watch/hotplug.h"

#include <linux/netlink.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "launcher/util/alloc.h"
#include "launcher/util/proctree.h"

/* Threads are created during a pass, and the kernel may update a cpuset only after its event. */
enum { PASSES = 3, KERNEL_EVENTS = 1 };

void cpu_hotplug_init(struct cpu_hotplug *hotplug, const struct uplink *up,
                      const struct pin_placement *placement, const pid_t pids[])
{
    *hotplug =
        (struct cpu_hotplug){.up = up,
                             .placement = placement,
                             .pids = pids,
                             .events = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC,
                                              NETLINK_KOBJECT_UEVENT),
                             .online = pin_set_online(),
                             .offline = must(hwloc_bitmap_alloc()),
                             .touched = must(hwloc_bitmap_alloc())};
    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = KERNEL_EVENTS};
    if (hotplug->events >= 0 && bind(hotplug->events, (struct sockaddr *)&address, sizeof address))
        pin_close(&hotplug->events);
}

/* Only an event tells of a CPU that was back before anyone looked. */
bool cpu_hotplug_read_event(struct cpu_hotplug *hotplug)
{
    static const char gone[] = "offline@/devices/system/cpu/cpu";
    char event[64] = "";
    if (recv(hotplug->events, event, sizeof event - 1, 0) < 0)
        return true; /* some were lost */
    if (strncmp(event, gone, strlen(gone)) == 0) {
        hwloc_bitmap_set(hotplug->touched, (unsigned)strtoul(event + strlen(gone), NULL, 10));
        hotplug->passes = PASSES;
    }
    return strstr(event, "line@/devices/system/cpu/cpu") != NULL;
}

static void read_online_cpus(struct cpu_hotplug *hotplug)
{
    hwloc_bitmap_t online = pin_set_online();
    if (!online)
        return;
    if (hotplug->online && !hwloc_bitmap_isequal(online, hotplug->online)) {
        hwloc_bitmap_or(hotplug->offline, hotplug->offline, hotplug->online);
        hwloc_bitmap_andnot(hotplug->offline, hotplug->offline, online);
        hwloc_bitmap_or(hotplug->touched, hotplug->touched, hotplug->offline);
        hotplug->passes = PASSES;
    }
    hwloc_bitmap_free(hotplug->online);
    hotplug->online = online;
}

struct rebinding {
    hwloc_const_bitmap_t target;
    hwloc_bitmap_t untouched; /* of the rank's CPUs */
    hwloc_bitmap_t mask;      /* scratch */
};

/* A thread that was bound more narrowly, and has a CPU left, stays as it is. */
static void rebind_thread(void *context, pid_t process, pid_t thread)
{
    (void)process;
    struct rebinding *rank = context;
    if (pin_affinity_get(thread, rank->mask) == 0 &&
        (hwloc_bitmap_iszero(rank->mask) || hwloc_bitmap_isincluded(rank->untouched, rank->mask)))
        pin_affinity_set(thread, rank->target);
}

/* Every rank, since older kernels reset all masks in a cpuset that loses or gains a CPU. One with
 * no CPU left shares the job's others, and not another job's. */
static void rebind(const struct cpu_hotplug *hotplug)
{
    const struct pin_placement *placement = hotplug->placement;
    struct rebinding rank = {.untouched = must(hwloc_bitmap_alloc()),
                             .mask = must(hwloc_bitmap_alloc())};
    for (size_t i = 0; i < placement->nranks; i++) {
        hwloc_const_bitmap_t own = placement->domains[i].cpus;
        rank.target = hwloc_bitmap_isincluded(own, hotplug->offline) ? placement->cpus : own;
        hwloc_bitmap_andnot(rank.untouched, own, hotplug->touched);
        if (hotplug->pids[i] > 0)
            pin_proc_walk(hotplug->pids[i], rebind_thread, &rank);
    }
    hwloc_bitmap_free(rank.untouched);
    hwloc_bitmap_free(rank.mask);
}

static void warn_of_change(const struct cpu_hotplug *hotplug, bool has_none)
{
    hwloc_bitmap_t lost = must(hwloc_bitmap_alloc());
    hwloc_bitmap_and(lost, hotplug->touched, hotplug->placement->cpus);
    if (hwloc_bitmap_intersects(lost, hotplug->offline))
        uplink_warn(hotplug->up, "offline", "the job's CPU %s went offline; until it is back, %s",
                    pin_set_text(lost).text,
                    has_none ? "the job runs unpinned" : "its ranks share the job's other CPUs");
    else if (!hwloc_bitmap_iszero(lost))
        uplink_warn(hotplug->up, "online",
                    "the job's CPU %s is back online, and its ranks are bound to it again",
                    pin_set_text(lost).text);
    hwloc_bitmap_free(lost);
}

bool cpu_hotplug_rebind(struct cpu_hotplug *hotplug)
{
    read_online_cpus(hotplug);
    bool has_none = hwloc_bitmap_isincluded(hotplug->placement->cpus, hotplug->offline);
    if (hotplug->passes == 0)
        return !has_none;
    rebind(hotplug);
    if (hotplug->passes == PASSES)
        warn_of_change(hotplug, has_none);
    if (--hotplug->passes == 0)
        hwloc_bitmap_copy(hotplug->touched, hotplug->offline);
    return false;
}
