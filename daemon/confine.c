#include "daemon/confine.h"

#include <stdlib.h>

#include "daemon/cgroup.h"
#include "daemon/log.h"
#include "daemon/nesting.h"
#include "libpin/sys/proc.h"

/* Returns how many threads it moved. One that is bound within the CPUs stays as it is. */
static size_t rebind_threads(pid_t pid, hwloc_const_bitmap_t cpus)
{
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    DIR *threads = mask ? pin_proc_threads(pid) : NULL;
    size_t moved = 0;
    for (pid_t thread; (thread = pin_proc_next(threads));)
        moved += pin_affinity_get(thread, mask) == 0 && !hwloc_bitmap_isincluded(mask, cpus) &&
                 pin_affinity_set(thread, cpus) == 0;
    if (threads)
        closedir(threads);
    hwloc_bitmap_free(mask);
    return moved;
}

/* Forgets those that have ended, and makes room for one more. */
static int prune_entrants(struct claim *reservation, pid_t newcomer, struct pin_error *err)
{
    size_t kept = 0;
    for (size_t i = 0; i < reservation->nentrants; i++) {
        if (reservation->entrants[i].pid != newcomer && process_is_alive(&reservation->entrants[i]))
            reservation->entrants[kept++] = reservation->entrants[i];
    }
    reservation->nentrants = kept;
    if (kept == CLAIM_MAX_ENTRANTS)
        return pin_fail(
            err, PIN_INVALID,
            "%d processes have entered job %s already; let one enter and start the others",
            CLAIM_MAX_ENTRANTS, reservation->job);
    struct process_id *more = reallocarray(reservation->entrants, kept + 1, sizeof *more);
    if (!more)
        return pin_fail_memory(err);
    reservation->entrants = more;
    return 0;
}

int confine_process(struct claim *reservation, int subtree, pid_t pid, struct pin_error *err)
{
    struct pin_proc info;
    if (pin_proc_read(pid, &info) < 0)
        return pin_fail(err, PIN_INVALID, "there is no process %d", pid);
    if (prune_entrants(reservation, pid, err) < 0)
        return -1;
    reservation->entrants[reservation->nentrants++] = (struct process_id){pid, info.started};

    enum enforcement *how = &reservation->enforcement;
    hwloc_const_bitmap_t cpus = reservation->placement.cpus;
    if (*how == ENFORCEMENT_NONE || *how == ENFORCEMENT_BATCH)
        return 0;
    if (*how == ENFORCEMENT_CGROUP &&
        (subtree < 0 || cgroup_is_batch_systems(pid, reservation->job)))
        *how = ENFORCEMENT_AFFINITY;
    if (*how == ENFORCEMENT_CGROUP && cgroup_enter(subtree, reservation->key, cpus, pid, err) < 0) {
        if (!process_is_alive(&(struct process_id){pid, info.started}))
            return -1;
        LOG("%s; using its mask instead", err->text);
        *how = ENFORCEMENT_AFFINITY;
    }
    rebind_threads(pid, cpus);
    return 0;
}

void confine_move(const struct claim *reservation, int subtree, hwloc_const_bitmap_t from)
{
    (void)from; /* the patrol moves those that no cgroup holds */
    if (subtree >= 0)
        cgroup_resize(subtree, reservation->key, reservation->placement.cpus);
}

static bool needs_patrol(const struct claim *claim)
{
    return claim->enforcement == ENFORCEMENT_AFFINITY && claim->nentrants > 0;
}

bool confine_needs_patrol(const struct ledger *ledger)
{
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->granted, link) {
        if (needs_patrol(claim))
            return true;
    }
    return false;
}

static bool is_patrolled_user(const struct ledger *ledger, uid_t uid)
{
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->granted, link) {
        if (needs_patrol(claim) && claim->uid == uid)
            return true;
    }
    return false;
}

void confine_patrol(const struct ledger *ledger)
{
    DIR *proc = opendir("/proc");
    for (pid_t pid; (pid = pin_proc_next(proc));) {
        uid_t uid = pin_proc_owner(pid);
        if (!is_patrolled_user(ledger, uid))
            continue;
        const struct claim *reservation = nesting_reservation_of(ledger, pid);
        if (!reservation || !needs_patrol(reservation) || reservation->uid != uid)
            continue;
        if (pin_proc_is_wholly(pid, uid) && rebind_threads(pid, reservation->placement.cpus) > 0)
            LOG("moved process %d back onto the CPUs of job %s", pid, reservation->job);
    }
    if (proc)
        closedir(proc);
}
