#include "daemon/host/confine.h"

#include <stdlib.h>

#include "daemon/host/cgroup.h"
#include "daemon/host/members.h"
#include "daemon/host/strays.h"
#include "daemon/ledger/nesting.h"
#include "daemon/util/log.h"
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

bool confine_is_ours(const struct claim *reservation)
{
    return reservation->enforcement == ENFORCEMENT_AFFINITY ||
           reservation->enforcement == ENFORCEMENT_CGROUP;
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
    if (!confine_is_ours(reservation))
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

void confine_widen(const struct claim *reservation, pid_t pid)
{
    DIR *threads = pin_proc_threads(pid);
    for (pid_t thread; (thread = pin_proc_next(threads));)
        pin_affinity_set(thread, reservation->placement.cpus);
    if (threads)
        closedir(threads);
}

bool confine_needs_patrol(const struct ledger *ledger)
{
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->granted, link) {
        if (claim->reservation)
            return !ledger->topo->pretend;
    }
    return false;
}

static void patrol_member(const struct claim *reservation, pid_t pid)
{
    if (reservation->enforcement == ENFORCEMENT_AFFINITY &&
        pin_proc_is_wholly(pid, reservation->uid) &&
        rebind_threads(pid, reservation->placement.cpus) > 0)
        LOG("moved process %d back onto the CPUs of job %s", pid, reservation->job);
}

/* By its mask alone: in the job's cgroup, the epilogue would kill what may not be the job's. */
static void patrol_outsider(struct strays *strays, pid_t pid, uid_t uid)
{
    const struct claim *reservation = strays_destination(strays, pid, uid);
    if (reservation && rebind_threads(pid, reservation->placement.cpus) > 0)
        LOG("moved process %d off another job's CPUs, onto those of its user's job %s", pid,
            reservation->job);
}

void confine_patrol(const struct ledger *ledger)
{
    struct strays strays = {.ledger = ledger};
    DIR *proc = opendir("/proc");
    uid_t uid;
    for (pid_t pid; (pid = members_next_candidate(ledger, proc, &uid));) {
        const struct claim *reservation = members_reservation_of(ledger, pid);
        if (reservation)
            patrol_member(reservation, pid);
        else
            patrol_outsider(&strays, pid, uid);
    }
    if (proc)
        closedir(proc);
    strays_clear(&strays);
}
