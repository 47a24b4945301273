#include "daemon/ledger/kept.h"

#include "daemon/ledger/cap.h"
#include "daemon/ledger/room.h"

bool kept_is_affordable(const struct ledger *ledger)
{
    return ledger->idle.spent < QUEUE_KEEP_MS * (int64_t)ledger->topo->ncores;
}

bool kept_applies_to(const struct ledger *ledger, const struct claim *waiter)
{
    const struct turn *turn = &waiter->turn;
    return turn_is_protected(turn) &&
           (turn->advice.overdue || (turn->kept_ms < QUEUE_KEEP_MS && kept_is_affordable(ledger)));
}

/* Until it is overdue, a waiter gets only what has lately come free, after it arrived. */
static bool is_kept_for(const struct claim *waiter, const struct vacancy *vacancy, int64_t now)
{
    return waiter->turn.advice.overdue ||
           (waiter->ticket < vacancy->next_ticket && now - vacancy->since < QUEUE_KEEP_MS);
}

/* A holder without a limit may end at any moment, and so may a sweep's task. */
static bool may_run_until(const struct claim *holder, const struct claim *waiter, int64_t time)
{
    (void)waiter;
    return holder->turn.timeout > 0 && !holder->request.yields &&
           holder->since + holder->turn.timeout > time;
}

bool kept_can_backfill(const struct ledger *ledger, const struct claim *claim,
                       const struct claim *waiter, int64_t now)
{
    const struct turn *turn = &claim->turn;
    int64_t end = (claim->granted ? claim->since : now) + turn->timeout + turn->kill_after;
    return turn->timeout > 0 && !room_suffices(ledger, waiter, may_run_until, end, NULL);
}

/* Jobs that never wait could follow each other for ever, so the waiter treats them as foreign
 * load. */
bool kept_was_taken_by(const struct claim *holder, const struct claim *waiter)
{
    return holder->took_kept_cores && waiter->first_of_user && waiter->ticket < holder->ticket;
}

/* Whether a job older than the waiter is on these CPUs. Sharing them then does not delay it. */
static bool is_held_from_before(const struct ledger *ledger, const struct claim *waiter,
                                hwloc_const_bitmap_t cpus)
{
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (holder->parent == waiter->parent && holder->ticket < waiter->ticket &&
            hwloc_bitmap_intersects(holder->placement.cpus, cpus))
            return true;
    }
    return false;
}

/* A waiter that may lack only GPUs, memory or another host, would otherwise keep every core. If the
 * cores that are neither held nor `kept` would do, this places it there. */
static int place_on_spare_cores(struct pin_placement *placement, const struct ledger *ledger,
                                const struct claim *waiter, hwloc_const_bitmap_t kept)
{
    if (!waiter->turn.standby && pin_request_ngpus(&waiter->request) == 0 &&
        !waiter->request.memory)
        return 0;
    hwloc_bitmap_t taken = hwloc_bitmap_dup(kept);
    int result = taken ? room_add_held(taken, ledger, waiter) : -1;
    if (result == 0)
        result = room_place(ledger, waiter, &(struct pin_occupancy){.taken = taken}, placement);
    hwloc_bitmap_free(taken);
    return result < 0 ? -1 : 0;
}

static int add_kept_cores(const struct kept *kept, const struct ledger *ledger,
                          const struct claim *waiter, bool shares, int64_t now)
{
    struct pin_placement spare = {0};
    int result = place_on_spare_cores(&spare, ledger, waiter, kept->cpus);
    hwloc_const_bitmap_t wanted = spare.nranks > 0 ? spare.cpus : waiter->demand.cpus;
    for (size_t core = 0; result == 0 && core < ledger->topo->ncores; core++) {
        hwloc_const_bitmap_t cpus = ledger->topo->cores[core].cpus;
        if (!is_kept_for(waiter, &ledger->vacancies[core], now) ||
            !hwloc_bitmap_intersects(wanted, cpus))
            continue;
        result = pin_set_add(kept->cpus, cpus);
        if (result == 0 && shares && !is_held_from_before(ledger, waiter, cpus))
            result = pin_set_add(kept->share_last, cpus);
    }
    pin_placement_clear(&spare);
    return result;
}

static int add_kept_gpus(const struct kept *kept, const struct ledger *ledger,
                         const struct claim *waiter, int64_t now)
{
    if (pin_request_ngpus(&waiter->request) == 0)
        return 0;
    for (unsigned gpu = 0; gpu < LEDGER_KEPT_GPUS; gpu++) {
        if (is_kept_for(waiter, &ledger->gpu_vacancies[gpu], now) &&
            hwloc_bitmap_set(kept->gpus, gpu) < 0)
            return -1;
    }
    return 0;
}

static bool has_to_make_way(const struct ledger *ledger, const struct claim *claim,
                            const struct claim *ahead, int64_t now)
{
    bool is_overdue = ahead->turn.advice.overdue;
    if (ahead->parent != claim->parent || (claim->granted && ahead->ticket > claim->ticket) ||
        !kept_applies_to(ledger, ahead))
        return false;
    /* A job that surveys its hosts is not in its own way. */
    if (claim->ticket == 0 && *claim->job && ledger_same_job(claim, ahead))
        return false;
    /* Only the overdue are in the same order on all hosts. Others could wait for each other. */
    if (ahead->turn.standby && claim->turn.spans_hosts && !is_overdue)
        return false;
    /* At its user's limit, it can be delayed only by that user. */
    if (cap_is_reached(ledger, ahead, ahead->demand.ncores) &&
        !(is_overdue && ahead->uid == claim->uid))
        return false;
    return !kept_can_backfill(ledger, claim, ahead, now);
}

bool kept_memory_for(const struct ledger *ledger, const struct claim *waiter,
                     const struct claim *claim, int64_t now)
{
    return waiter->turn.advice.overdue && has_to_make_way(ledger, claim, waiter, now);
}

enum { MAX_USERS = 64 };

/* The cores that have been kept for one user's waiters so far. */
struct user_cores {
    uid_t uid;
    size_t ncores;
};

/* A user's waiters keep no more together than the user may hold, except that the first always keeps
 * its own. Users beyond the table's size share its last entry. */
static bool count_within_cap(struct user_cores users[MAX_USERS], const struct ledger *ledger,
                             const struct claim *waiter)
{
    if (!cap_applies(ledger, waiter))
        return true;
    struct user_cores *user = users;
    while (user < users + MAX_USERS - 1 && user->ncores > 0 && user->uid != waiter->uid)
        user++;
    size_t ncores = user->ncores + waiter->demand.ncores;
    if (user->ncores > 0 && ncores > cap_room(ledger, waiter))
        return false;
    *user = (struct user_cores){waiter->uid, ncores};
    return true;
}

int kept_find(const struct kept *kept, const struct ledger *ledger, const struct claim *claim,
              int64_t now)
{
    bool shares = claim->when_full == PIN_WHEN_FULL_SHARE;
    struct user_cores users[MAX_USERS] = {0};
    const struct claim *ahead;
    TAILQ_FOREACH (ahead, &ledger->waiting, link) {
        if (ahead == claim || !ahead->first_of_user)
            break;
        if (has_to_make_way(ledger, claim, ahead, now) && count_within_cap(users, ledger, ahead) &&
            (add_kept_cores(kept, ledger, ahead, shares, now) < 0 ||
             add_kept_gpus(kept, ledger, ahead, now) < 0))
            return -1;
    }
    return 0;
}
