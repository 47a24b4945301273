#include "daemon/strays.h"

#include "daemon/members.h"
#include "libpin/sys/proc.h"

static bool may_move(const struct ledger *ledger, pid_t pid, uid_t uid)
{
    return uid != 0 && pin_proc_is_wholly(pid, uid) && !members_is_placed_by_pin(ledger, pid);
}

static bool is_reservation_of(const struct claim *claim, uid_t uid)
{
    return claim->reservation && claim->uid == uid;
}

/* Whether the mask lies within one of the user's reservations other than `but`. */
static bool is_within_own(const struct ledger *ledger, uid_t uid, hwloc_const_bitmap_t mask,
                          const struct claim *but)
{
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->granted, link) {
        if (claim != but && is_reservation_of(claim, uid) &&
            hwloc_bitmap_isincluded(mask, claim->placement.cpus))
            return true;
    }
    return false;
}

static bool is_on_another_job(const struct ledger *ledger, uid_t uid, hwloc_const_bitmap_t mask)
{
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->granted, link) {
        if (!claim->parent && !is_reservation_of(claim, uid) &&
            hwloc_bitmap_intersects(mask, claim->placement.cpus))
            return !is_within_own(ledger, uid, mask, NULL);
    }
    return false;
}

/* With isolcpus and the like, every process inherits a narrower mask from init. */
static bool is_pinned(const struct pin_topo *topo, hwloc_const_bitmap_t mask)
{
    if (hwloc_bitmap_isincluded(topo->cpus, mask))
        return false;
    if (pin_topo_count_cores(topo, mask) == 1)
        return true;
    hwloc_bitmap_t of_init = hwloc_bitmap_alloc();
    bool pinned =
        of_init && pin_affinity_get(1, of_init) == 0 && !hwloc_bitmap_isequal(mask, of_init);
    hwloc_bitmap_free(of_init);
    return pinned;
}

static bool has_thread_on_another_job(const struct ledger *ledger, pid_t pid, uid_t uid)
{
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    DIR *threads = mask ? pin_proc_threads(pid) : NULL;
    bool found = false;
    for (pid_t thread; !found && (thread = pin_proc_next(threads));)
        found = pin_affinity_get(thread, mask) == 0 && is_on_another_job(ledger, uid, mask) &&
                is_pinned(ledger->topo, mask);
    if (threads)
        closedir(threads);
    hwloc_bitmap_free(mask);
    return found;
}

static bool is_bound_within(pid_t pid, hwloc_const_bitmap_t cpus)
{
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    bool within = mask && pin_affinity_get(pid, mask) == 0 && hwloc_bitmap_isincluded(mask, cpus);
    hwloc_bitmap_free(mask);
    return within;
}

/* Its CPUs less the threads that run on them. A suspended job starts no ranks, so it comes last. */
static long room_in(const struct ledger *ledger, const struct claim *reservation)
{
    if (reservation->is_idle)
        return LONG_MIN;
    long room = hwloc_bitmap_weight(reservation->placement.cpus);
    DIR *proc = opendir("/proc");
    uid_t uid;
    for (pid_t pid; (pid = members_next_candidate(ledger, proc, &uid));) {
        if (uid == reservation->uid && is_bound_within(pid, reservation->placement.cpus))
            room -= (long)members_count_running(pid);
    }
    if (proc)
        closedir(proc);
    return room;
}

/* A stray's environment may name its job, but a user could make reading that block the daemon. So
 * of several reservations, it gets the one with the most room, and of those the latest. */
const struct claim *strays_destination(const struct ledger *ledger, pid_t pid, uid_t uid)
{
    if (!has_thread_on_another_job(ledger, pid, uid) || !may_move(ledger, pid, uid))
        return NULL;
    const struct claim *claim, *best = NULL;
    TAILQ_FOREACH (claim, &ledger->granted, link) {
        if (is_reservation_of(claim, uid) &&
            (!best || room_in(ledger, claim) >= room_in(ledger, best)))
            best = claim;
    }
    return best;
}

bool strays_lives_in(const struct ledger *ledger, pid_t pid, const struct claim *reservation,
                     hwloc_const_bitmap_t cpus)
{
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    bool lives = mask && pin_affinity_get(pid, mask) == 0 && hwloc_bitmap_isincluded(mask, cpus) &&
                 is_pinned(ledger->topo, mask) &&
                 !is_within_own(ledger, reservation->uid, mask, reservation) &&
                 may_move(ledger, pid, reservation->uid);
    hwloc_bitmap_free(mask);
    return lives;
}
