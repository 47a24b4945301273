#include "launcher/agent/watch/containers.h"

#include <stdlib.h>

#include "launcher/agent/container/container.h"
#include "launcher/util/conmon.h"
#include "launcher/util/proctree.h"

/* Looks grow rarer while podman pulls an image. */
enum { LOOK_MS = 10, LAST_LOOK_MS = 1000, SLOWDOWN = 50 };

static void bind_if_outside(void *domain, pid_t process, pid_t thread)
{
    (void)process;
    hwloc_bitmap_t mask = must(hwloc_bitmap_alloc());
    if (pin_affinity_get(thread, mask) == 0 && !hwloc_bitmap_isincluded(mask, domain))
        pin_affinity_set(thread, domain);
    hwloc_bitmap_free(mask);
}

/* A container is known by its environment, so by then the runtime has done with its mask. */
static void look(void *context)
{
    struct container_watch *watch = context;
    const struct part *part = watch->cores->part;
    const struct pin_placement *bound = cores_binding(watch->cores);
    int64_t began = pin_now();
    struct orphan *orphans = proctree_orphans(watch->pids, part->nranks, part->jobspec->id);
    for (const struct orphan *orphan = orphans; bound && orphan->pid; orphan++) {
        if (!hwloc_bitmap_isset(watch->awaited, (unsigned)orphan->local_rank) ||
            !conmon_container(orphan->pid))
            continue;
        pin_proc_walk(orphan->pid, bind_if_outside, bound->domains[orphan->local_rank].cpus);
        hwloc_bitmap_clr(watch->awaited, (unsigned)orphan->local_rank);
    }
    free(orphans);
    for (unsigned i = 0; i < part->nranks; i++) {
        if (!watch->pids[i])
            hwloc_bitmap_clr(watch->awaited, i);
    }
    int64_t pause = MIN(LOOK_MS + (began - watch->started) / SLOWDOWN, LAST_LOOK_MS);
    if (bound && !hwloc_bitmap_iszero(watch->awaited))
        timer_start_sparingly(watch->timer, pause, began);
}

void container_watch_start(struct container_watch *watch)
{
    const struct part *part = watch->cores->part;
    watch->awaited = must(hwloc_bitmap_alloc());
    for (unsigned i = 0; i < part->nranks; i++) {
        if (!part->jobspec->job.no_wireup && container_is_podman(part->of_rank[i]))
            hwloc_bitmap_set(watch->awaited, i);
    }
    if (hwloc_bitmap_iszero(watch->awaited))
        return;
    watch->started = pin_now();
    watch->timer = timer_new(watch->cores->base, look, watch);
    timer_start(watch->timer, LOOK_MS);
}

void container_watch_stop(struct container_watch *watch)
{
    event_drop(&watch->timer);
    hwloc_bitmap_free(watch->awaited);
    watch->awaited = NULL;
}
