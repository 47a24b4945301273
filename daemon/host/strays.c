#include "daemon/host/strays.h"

#include <stdlib.h>

#include "daemon/host/members.h"
#include "libpin/sys/proc.h"

struct room {
    const struct claim *reservation;
    long cpus; /* its CPUs less the threads that run on them */
};

static bool may_move(const struct ledger *ledger, pid_t pid, uid_t uid)
{
    return uid != 0 && pin_proc_is_wholly(pid, uid) && !members_is_placed_by_pin(ledger, pid);
}

static bool is_reservation_of(const struct claim *claim, uid_t uid)
{
    return claim->reservation && claim->uid == uid;
}

/* The user's reservation, other than `but`, that the mask lies within; or NULL. */
static const struct claim *own_around(const struct ledger *ledger, uid_t uid,
                                      hwloc_const_bitmap_t mask, const struct claim *but)
{
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->granted, link) {
        if (claim != but && is_reservation_of(claim, uid) &&
            hwloc_bitmap_isincluded(mask, claim->placement.cpus))
            break;
    }
    return claim;
}

static bool is_on_another_job(const struct ledger *ledger, uid_t uid, hwloc_const_bitmap_t mask)
{
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->granted, link) {
        if (!claim->parent && !is_reservation_of(claim, uid) &&
            hwloc_bitmap_intersects(mask, claim->placement.cpus))
            return !own_around(ledger, uid, mask, NULL);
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

static size_t count_reservations(const struct ledger *ledger, uid_t uid)
{
    size_t count = 0;
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->granted, link)
        count += is_reservation_of(claim, uid);
    return count;
}

/* The room of its user's reservation that the process is bound within, or NULL. */
static struct room *room_around(const struct strays *strays, pid_t pid, uid_t uid)
{
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    const struct claim *own = mask && pin_affinity_get(pid, mask) == 0
                                  ? own_around(strays->ledger, uid, mask, NULL)
                                  : NULL;
    hwloc_bitmap_free(mask);
    for (size_t i = 0; i < strays->nrooms; i++) {
        if (strays->rooms[i].reservation == own)
            return &strays->rooms[i];
    }
    return NULL;
}

static void list_rooms(struct strays *strays)
{
    const struct claim *claim;
    TAILQ_FOREACH (claim, &strays->ledger->granted, link) {
        struct room *rooms = claim->reservation
                                 ? reallocarray(strays->rooms, strays->nrooms + 1, sizeof *rooms)
                                 : NULL;
        if (!rooms)
            continue;
        strays->rooms = rooms;
        rooms[strays->nrooms++] = (struct room){claim, hwloc_bitmap_weight(claim->placement.cpus)};
    }
}

static void measure_rooms(struct strays *strays)
{
    list_rooms(strays);
    DIR *proc = opendir("/proc");
    uid_t uid;
    for (pid_t pid; (pid = members_next_candidate(strays->ledger, proc, &uid));) {
        struct room *room = room_around(strays, pid, uid);
        if (room)
            room->cpus -= (long)members_count_running(pid);
    }
    if (proc)
        closedir(proc);
}

void strays_clear(struct strays *strays)
{
    free(strays->rooms);
}

/* A suspended job starts no ranks, so it comes last. */
static long usable(const struct room *room)
{
    return claim_is_suspended(room->reservation) ? LONG_MIN : room->cpus;
}

/* Of equal ones, the latest. */
static struct room *most_room(const struct strays *strays, uid_t uid)
{
    struct room *best = NULL;
    for (struct room *room = strays->rooms; room < strays->rooms + strays->nrooms; room++) {
        if (room->reservation->uid == uid && (!best || usable(room) >= usable(best)))
            best = room;
    }
    return best;
}

/* A process's environment may name its job, but a user could make reading that block the daemon.
 * So between one user's jobs, room decides: where a stray goes, and whether it is one. */
const struct claim *strays_destination(struct strays *strays, pid_t pid, uid_t uid)
{
    bool intrudes = has_thread_on_another_job(strays->ledger, pid, uid);
    if (!intrudes && count_reservations(strays->ledger, uid) < 2)
        return NULL;
    if (strays->nrooms == 0)
        measure_rooms(strays);
    struct room *from = room_around(strays, pid, uid), *to = most_room(strays, uid);
    long running = intrudes || from ? (long)members_count_running(pid) : 0;
    bool crowds = to && from && from->cpus < 0 && running > 0 && usable(to) >= running;
    if (!to || !(intrudes || crowds) || !may_move(strays->ledger, pid, uid))
        return NULL;
    to->cpus -= running;
    if (from)
        from->cpus += running;
    return to->reservation;
}

bool strays_lives_in(const struct ledger *ledger, pid_t pid, const struct claim *reservation,
                     hwloc_const_bitmap_t cpus)
{
    hwloc_bitmap_t mask = hwloc_bitmap_alloc();
    bool lives = mask && pin_affinity_get(pid, mask) == 0 && hwloc_bitmap_isincluded(mask, cpus) &&
                 is_pinned(ledger->topo, mask) &&
                 !own_around(ledger, reservation->uid, mask, reservation) &&
                 may_move(ledger, pid, reservation->uid);
    hwloc_bitmap_free(mask);
    return lives;
}
