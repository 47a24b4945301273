#include "daemon/ledger/queue.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/ledger/blocked.h"
#include "daemon/ledger/cap.h"
#include "daemon/ledger/memory_room.h"
#include "daemon/ledger/order.h"
#include "daemon/ledger/room.h"

/* No placement of the claim around `taken` has more cores than this. */
static size_t count_room(const struct pin_topo *topo, const struct claim *claim,
                         hwloc_const_bitmap_t taken)
{
    if (claim->fit_is_stale || claim->reservation) /* its allowed set has changed since its fit */
        return SIZE_MAX;
    size_t count = 0;
    for (const struct pin_core *core = topo->cores; core < topo->cores + topo->ncores; core++) {
        bool is_wanted = false, is_taken = false;
        for (size_t t = core->first_thread; t < core->end_thread; t++) {
            bool wants = hwloc_bitmap_isset(claim->demand.cpus, topo->threads[t].cpu);
            is_wanted |= wants;
            is_taken |= wants && hwloc_bitmap_isset(taken, topo->threads[t].cpu);
        }
        count += is_wanted && !is_taken;
    }
    return count;
}

static int place_around(hwloc_const_bitmap_t taken, const struct blocked *blocked,
                        const struct pin_topo *topo, struct claim *claim, struct pin_error *err)
{
    pin_placement_clear(&claim->placement);
    size_t needed = claim->demand.ncores, room = count_room(topo, claim, taken);
    if (room < needed)
        return pin_fail(err, PIN_FULL, "the job needs %zu core%s and this node has %zu free",
                        needed, PIN_PLURAL(needed), room);
    struct pin_free_memory nodes;
    struct pin_occupancy occupancy = {taken, blocked->gpus, blocked->penalties,
                                      memory_by_node(blocked->ledger, claim, &nodes)};
    struct pin_request request = claim_fitted_request(claim);
    return pin_place(topo, &occupancy, &request, &claim->placement, err);
}

static bool never_yields(const struct claim *holder, const struct claim *waiter, int64_t unused)
{
    (void)waiter, (void)unused;
    return !holder->request.yields;
}

/* Whether the waiter could run if all claims that yield gave way. */
static bool would_run(const struct ledger *ledger, const struct claim *waiter,
                      const struct load *load)
{
    if (!memory_would_fit(ledger, waiter, never_yields, 0))
        return false;
    struct blocked blocked;
    struct claim trial = *waiter;
    struct pin_error err;
    trial.placement = (struct pin_placement){0};
    bool fits =
        blocked_init(&blocked, ledger, waiter, load, 0) == 0 &&
        blocked_add_holders(&blocked, false) == 0 && blocked_add_load(&blocked) == 0 &&
        place_around(waiter->when_full == PIN_WHEN_FULL_WAIT ? blocked.by_anyone : blocked.by_pin,
                     &blocked, ledger->topo, &trial, &err) == 0;
    pin_placement_clear(&trial.placement);
    blocked_clear(&blocked);
    return fits;
}

/* Of two jobs that yield, each gets something; and they even out if their claims are alike. */
static bool has_less_than(const struct ledger *ledger, const struct claim *waiter,
                          const struct claim *yielding)
{
    size_t theirs = ledger_cores_of_job(ledger, waiter);
    size_t own = ledger_cores_of_job(ledger, yielding);
    if (theirs == 0)
        return own > 0 || waiter->ticket < yielding->ticket;
    if (yielding->nranks != waiter->nranks ||
        !pin_groups_alike(yielding->request.groups, waiter->request.groups))
        return false;
    if (yielding->granted)
        theirs += waiter->demand.ncores;
    return theirs < own;
}

static bool comes_before(const struct ledger *ledger, const struct claim *waiter,
                         const struct claim *yielding)
{
    if (waiter->turn.paused || waiter->parent != yielding->parent ||
        ledger_same_job(waiter, yielding))
        return false;
    if (waiter->uid == yielding->uid && order_precedes(yielding, waiter))
        return false;
    if (waiter->uid == yielding->uid && waiter->request.yields && order_precedes(waiter, yielding))
        return true;
    if (waiter->uid != yielding->uid && cap_is_reached(ledger, waiter, waiter->demand.ncores))
        return false;
    return !waiter->request.yields || has_less_than(ledger, waiter, yielding);
}

/* Adds the CPUs that could serve the waiters to whom the claim yields. Beyond each user's oldest,
 * it tries only as many as take about the time of one large job. */
static int add_wanted(hwloc_bitmap_t cpus, const struct ledger *ledger,
                      const struct claim *yielding, const struct load *load)
{
    const struct claim *waiter, *stuck = NULL;
    size_t work = 0;
    TAILQ_FOREACH (waiter, &ledger->waiting, link) {
        if (work > PIN_MAX_HOST_RANKS && !waiter->first_of_user)
            break;
        if (hwloc_bitmap_isincluded(waiter->demand.cpus, cpus) ||
            (stuck && queue_is_stuck_behind(waiter, stuck)) ||
            !comes_before(ledger, waiter, yielding))
            continue;
        work += waiter->nranks + ledger->topo->ncores;
        if (!would_run(ledger, waiter, load))
            stuck = waiter;
        else if (pin_set_add(cpus, waiter->demand.cpus) < 0)
            return -1;
    }
    return 0;
}

/* Unlike cores, memory helps a waiter wherever the claim that yields runs. */
static bool is_memory_wanted(const struct ledger *ledger, const struct claim *yielding,
                             const struct load *load)
{
    const struct claim *waiter;
    TAILQ_FOREACH (waiter, &ledger->waiting, link) {
        if (!yielding->request.yields || !yielding->request.memory || !waiter->first_of_user)
            break;
        if (!memory_would_fit(ledger, waiter, NULL, 0) && comes_before(ledger, waiter, yielding) &&
            would_run(ledger, waiter, load))
            return true;
    }
    return false;
}

bool queue_wants_cores_of(const struct ledger *ledger, const struct claim *claim,
                          const struct load *load)
{
    hwloc_bitmap_t wanted = hwloc_bitmap_alloc();
    bool wants = wanted && add_wanted(wanted, ledger, claim, load) == 0 &&
                 hwloc_bitmap_intersects(wanted, claim->placement.cpus);
    hwloc_bitmap_free(wanted);
    return wants || is_memory_wanted(ledger, claim, load);
}

static int find_blocked(struct blocked *blocked, const struct ledger *ledger,
                        const struct claim *claim, const struct load *load, int64_t now)
{
    if (blocked_init(blocked, ledger, claim, load, now) < 0 ||
        (claim->request.yields && add_wanted(blocked->by_pin, ledger, claim, load) < 0) ||
        blocked_add_holders(blocked, true) < 0)
        return -1;
    bool takes_turns = claim_holds_cores(claim) && !claim->reservation && !load->ignores_kept;
    return takes_turns && blocked_add_kept(blocked) < 0 ? -1 : blocked_add_load(blocked);
}

static int share_with_pin(const struct blocked *blocked, const struct pin_topo *topo,
                          struct claim *claim, struct pin_error *err)
{
    if (place_around(blocked->share_last, blocked, topo, claim, err) == 0)
        return 0;
    if (err->code != PIN_FULL || place_around(blocked->never, blocked, topo, claim, err) < 0)
        return -1;
    claim->took_kept_cores = true;
    return 0;
}

/* Foreign load may never end, so nobody waits for it. One that takes turns waits for still less. */
static int share_by_default(const struct blocked *blocked, const struct pin_topo *topo,
                            struct claim *claim, struct pin_error *err)
{
    if (!hwloc_bitmap_isequal(blocked->by_anyone, blocked->by_pin) &&
        place_around(blocked->by_pin, blocked, topo, claim, err) == 0)
        return 0;
    if (err->code != PIN_FULL || !claim->request.takes_turns)
        return -1;
    if (blocked_complete_busy(blocked) < 0)
        return pin_fail_memory(err);
    if (hwloc_bitmap_isequal(blocked->by_pin, blocked->by_busy))
        return -1;
    return place_around(blocked->by_busy, blocked, topo, claim, err);
}

static int decide(const struct blocked *blocked, const struct pin_topo *topo, struct claim *claim,
                  struct pin_error *err)
{
    claim->shared = claim->took_kept_cores = false;
    if (place_around(blocked->by_anyone, blocked, topo, claim, err) == 0)
        return 0;
    if (err->code != PIN_FULL)
        return -1;

    int result = -1;
    if (claim->when_full == PIN_WHEN_FULL_SHARE)
        result = share_with_pin(blocked, topo, claim, err);
    else if (claim->when_full == PIN_WHEN_FULL_DEFAULT)
        result = share_by_default(blocked, topo, claim, err);
    claim->shared =
        result == 0 && hwloc_bitmap_intersects(claim->placement.cpus, blocked->occupied);
    return result;
}

int queue_place(const struct ledger *ledger, struct claim *claim, const struct load *load,
                int64_t now, struct pin_error *err)
{
    if (claim->turn.paused)
        return pin_fail(err, PIN_FULL, "the job is stopped, or behind another");
    if (cap_check(ledger, claim, claim->demand.ncores, err) < 0)
        return -1;
    if (!memory_fits(ledger, claim, now) || is_memory_wanted(ledger, claim, load))
        return pin_fail(err, PIN_FULL, "too little memory is free");
    struct blocked blocked;
    int result = find_blocked(&blocked, ledger, claim, load, now) < 0
                     ? pin_fail_memory(err)
                     : decide(&blocked, ledger->topo, claim, err);
    blocked_clear(&blocked);
    struct pin_placement *placement = &claim->placement;
    /* A batch system hands out single hardware threads, where a job of Pin's gets whole cores. */
    if (result == 0 && claim->reservation &&
        hwloc_bitmap_copy(placement->cpus, placement->domains->cpus) < 0)
        result = pin_fail_memory(err);
    if (result == 0) /* it may have taken more than the least that it needs */
        result = cap_check(ledger, claim, pin_topo_count_cores(ledger->topo, placement->cpus), err);
    if (result < 0)
        pin_placement_clear(placement);
    return result;
}

int queue_count_free(const struct ledger *ledger, const struct claim *claim,
                     const struct load *load, int64_t now, size_t *count, struct pin_error *err)
{
    struct blocked blocked;
    int result = find_blocked(&blocked, ledger, claim, load, now) < 0 ? pin_fail_memory(err) : 0;
    *count = result == 0 ? room_count_cores(ledger, claim, blocked.by_anyone) : 0;
    blocked_clear(&blocked);
    return result;
}

size_t queue_count_most(const struct ledger *ledger, const struct claim *claim, struct load load,
                        int64_t now)
{
    struct blocked blocked;
    size_t count = SIZE_MAX;
    if (claim->when_full == PIN_WHEN_FULL_SHARE)
        return count;
    load.level = 1;
    if (find_blocked(&blocked, ledger, claim, &load, now) == 0) {
        if (claim->when_full != PIN_WHEN_FULL_DEFAULT)
            count = count_room(ledger->topo, claim, blocked.by_anyone);
        else if (!claim->request.takes_turns)
            count = count_room(ledger->topo, claim, blocked.by_pin);
        else if (blocked_complete_busy(&blocked) == 0)
            count = count_room(ledger->topo, claim, blocked.by_busy);
    }
    blocked_clear(&blocked);
    return count;
}

int queue_find_taken(const struct ledger *ledger, const struct claim *claim,
                     const struct load *load, bool shares, int64_t now, hwloc_bitmap_t cpus,
                     struct pin_penalty penalties[])
{
    struct blocked blocked;
    int result = find_blocked(&blocked, ledger, claim, load, now)
                     ?: hwloc_bitmap_copy(cpus, shares ? blocked.never : blocked.by_anyone);
    if (result == 0)
        memcpy(penalties, blocked.penalties, ledger->topo->ncores * sizeof *penalties);
    blocked_clear(&blocked);
    return result;
}

static bool is_one_unnamed_group(const struct pin_request *request)
{
    return request->ngroups == 1 && request->groups->nnamed == 0;
}

bool queue_has_no_more_than(const struct claim *claim, const struct claim *ahead)
{
    const struct pin_request *own = &claim->request, *other = &ahead->request;
    if (claim->uid != ahead->uid || claim->parent != ahead->parent)
        return false;
    if (claim->turn.timeout > 0 && claim->turn.timeout != ahead->turn.timeout)
        return false; /* it may fit in before a waiter where the other does not */
    return claim->when_full == ahead->when_full && own->takes_turns == other->takes_turns &&
           own->spares_others == other->spares_others && !other->yields &&
           hwloc_bitmap_isequal(claim->demand.cpus, ahead->demand.cpus);
}

bool queue_is_stuck_behind(const struct claim *claim, const struct claim *ahead)
{
    const struct pin_request *own = &claim->request, *other = &ahead->request;
    if (claim->nranks != ahead->nranks || own->guess_limit != other->guess_limit ||
        !is_one_unnamed_group(own) || !is_one_unnamed_group(other) ||
        !pin_groups_alike(own->groups, other->groups))
        return false;
    if (ahead->turn.paused || pin_request_ngpus(other) > 0)
        return false; /* it may wait for more than cores */
    return memory_is_stuck_behind(claim, ahead) && queue_has_no_more_than(claim, ahead);
}
