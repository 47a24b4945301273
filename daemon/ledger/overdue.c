#include "daemon/ledger/overdue.h"

#include "daemon/ledger/cap.h"
#include "daemon/ledger/kept.h"
#include "daemon/ledger/room.h"

/* The allowance grows by this part of the node's time. */
enum { IDLE_PERCENT = 4 };

/* One that is not its user's oldest has to be passed more often, or all of a user's many waiters
 * would be overdue at once, ahead of other users. That happens only where the oldest leaves cores,
 * as when it waits for a GPU. */
static int64_t most_passes(const struct ledger *ledger, const struct claim *waiter)
{
    return (waiter->first_of_user ? 1 : 2) * (int64_t)ledger->topo->ncores *
           OVERDUE_PASSES_PER_CORE;
}

static bool is_passed_by(const struct ledger *ledger, const struct claim *waiter,
                         const struct claim *granted, int64_t now)
{
    bool competes = (waiter->request.memory && granted->request.memory) ||
                    hwloc_bitmap_intersects(waiter->demand.cpus, granted->placement.cpus);
    if (waiter->ticket > granted->ticket || waiter->request.yields ||
        waiter->parent != granted->parent || !competes)
        return false;
    if (!waiter->first_of_user) /* another user's job has merely had its turn */
        return waiter->uid == granted->uid;
    return !kept_can_backfill(ledger, granted, waiter, now);
}

void overdue_count_pass(struct ledger *ledger, struct claim *granted, int64_t now)
{
    if (granted->turn.is_counted)
        return;
    granted->turn.is_counted = true;
    struct claim *waiter;
    TAILQ_FOREACH (waiter, &ledger->waiting, link) {
        if (!waiter->first_of_user && waiter->ticket > granted->ticket)
            break;
        if (waiter->turn.passes < most_passes(ledger, waiter) &&
            is_passed_by(ledger, waiter, granted, now))
            waiter->turn.passes++;
    }
    /* A job on several hosts may yet give its cores back. */
    TAILQ_FOREACH (waiter, &ledger->holdings.special, in_special) {
        if (waiter->turn.spans_hosts && waiter->ticket < granted->ticket)
            waiter->turn.passes++;
    }
}

static bool is_earlier(const struct claim *holder, const struct claim *waiter, int64_t unused)
{
    (void)unused;
    return holder->ticket < waiter->ticket && !holder->request.yields;
}

static bool has_only_later_jobs_in_its_way(const struct ledger *ledger, const struct claim *waiter)
{
    return turn_is_protected(&waiter->turn) && room_suffices(ledger, waiter, is_earlier, 0, NULL);
}

static void stamp(struct ledger *ledger, struct claim *waiter, int64_t *time_of_day)
{
    struct turn *turn = &waiter->turn;
    int64_t here = turn->advice.overdue ?: (*time_of_day)++;
    turn->advice.overdue = MAX(here, turn->overdue_elsewhere);
    ledger_reorder(ledger, waiter);
}

/* Other users whose turn it is stay ahead, if they can run as soon. */
static void make_overdue(struct ledger *ledger, struct claim *waiter, int64_t *time_of_day)
{
    for (struct claim *ahead = TAILQ_FIRST(&ledger->waiting), *next;
         ahead != waiter && ahead->first_of_user; ahead = next) {
        next = TAILQ_NEXT(ahead, link);
        if (!ahead->turn.advice.overdue && ahead->uid != waiter->uid &&
            ahead->parent == waiter->parent && has_only_later_jobs_in_its_way(ledger, ahead))
            stamp(ledger, ahead, time_of_day);
    }
    stamp(ledger, waiter, time_of_day);
}

/* Of a job on several hosts, the head decides whether it is ready on all. */
static bool becomes_overdue(const struct ledger *ledger, struct claim *waiter)
{
    struct turn *turn = &waiter->turn;
    if (turn->overdue_elsewhere > turn->advice.overdue)
        return true;
    if (turn->advice.overdue)
        return false;
    turn->advice.passed = turn->passes > 0;
    turn->advice.ready = waiter->first_of_user && (turn->advice.passed || turn->spans_hosts) &&
                         kept_is_affordable(ledger) &&
                         has_only_later_jobs_in_its_way(ledger, waiter);
    return (turn->advice.ready && !turn->spans_hosts) ||
           turn->passes >= most_passes(ledger, waiter);
}

void overdue_mark(struct ledger *ledger, int64_t time_of_day)
{
    for (struct claim *waiter = TAILQ_FIRST(&ledger->waiting); waiter;) {
        bool moves = becomes_overdue(ledger, waiter);
        if (moves)
            make_overdue(ledger, waiter, &time_of_day);
        waiter = moves ? TAILQ_FIRST(&ledger->waiting) : TAILQ_NEXT(waiter, link);
    }
}

static bool waits_only_for_cores(const struct ledger *ledger, const struct claim *waiter)
{
    return turn_is_protected(&waiter->turn) && pin_request_ngpus(&waiter->request) == 0 &&
           !cap_is_reached(ledger, waiter, waiter->demand.ncores);
}

/* The free cores that the waiter could use, if one behind it would fit there. */
static size_t count_idle_cores(const struct ledger *ledger, const struct claim *waiter)
{
    hwloc_bitmap_t held = hwloc_bitmap_alloc();
    bool is_known = held && room_add_held(held, ledger, waiter) == 0;
    size_t nfree = is_known ? room_count_cores(ledger, waiter, held) : 0;
    const struct claim *behind = nfree > 0 ? TAILQ_NEXT(waiter, link) : NULL;
    while (behind && !(behind->demand.ncores <= nfree && behind->parent == waiter->parent &&
                       waits_only_for_cores(ledger, behind) &&
                       behind->demand.ncores <= room_count_cores(ledger, behind, held)))
        behind = TAILQ_NEXT(behind, link);
    hwloc_bitmap_free(held);
    return behind ? nfree : 0;
}

void overdue_account(struct ledger *ledger, int64_t now)
{
    struct idle_account *account = &ledger->idle;
    int64_t elapsed = now - account->time;
    int64_t earned = elapsed * (int64_t)ledger->topo->ncores * IDLE_PERCENT / 100;
    account->spent = MAX(account->spent + elapsed * (int64_t)account->ncores - earned, 0);
    account->time = now;
    account->ncores = 0;
    struct claim *waiter;
    TAILQ_FOREACH (waiter, &ledger->waiting, link) {
        if (!waiter->first_of_user)
            break;
        struct turn *turn = &waiter->turn;
        size_t idle = kept_applies_to(ledger, waiter) ? count_idle_cores(ledger, waiter) : 0;
        turn->kept_ms += turn->idles_cores ? elapsed : 0;
        turn->idles_cores = idle > 0;
        account->ncores = MAX(account->ncores, idle);
    }
}
