#include "daemon/queue.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/cap.h"
#include "daemon/kept.h"

/* It is better to share with this many idle holders than with one that is busy. */
enum { BUSY_HOLDER = 64 };

/* The CPUs and GPUs that one claim cannot have to itself. */
struct blocked {
    hwloc_bitmap_t by_pin; /* held by its siblings, or kept for one ahead of it */
    hwloc_bitmap_t by_anyone;
    hwloc_bitmap_t reserved;   /* a batch job's, and never shared */
    hwloc_bitmap_t share_last; /* those, and the cores that a waiter is about to get */
    hwloc_bitmap_t gpus;
    struct pin_penalty *penalties;
};

static void count_holder(struct blocked *blocked, const struct pin_topo *topo,
                         hwloc_const_bitmap_t cpus, bool is_idle)
{
    for (size_t core = 0; core < topo->ncores; core++)
        blocked->penalties[core].holders +=
            hwloc_bitmap_intersects(cpus, topo->cores[core].cpus) ? (is_idle ? 1 : BUSY_HOLDER) : 0;
}

static bool is_ancestor(const struct claim *ancestor, const struct claim *claim)
{
    while (claim && claim != ancestor)
        claim = claim->parent;
    return claim != NULL;
}

static int add_holders(struct blocked *blocked, const struct ledger *ledger,
                       const struct claim *claim, bool yielding_too)
{
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        const struct pin_placement *held = &holder->placement;
        if (holder->request.yields && !yielding_too)
            continue;
        /* GPUs are exclusive at every level of nesting, since a parent may have none to divide. */
        if (!is_ancestor(holder, claim) && pin_set_add(blocked->gpus, held->gpus) < 0)
            return -1;
        if (holder->parent != claim->parent)
            continue;
        hwloc_bitmap_t set =
            kept_was_taken_by(holder, claim) ? blocked->by_anyone : blocked->by_pin;
        if (pin_set_add(set, held->cpus) < 0)
            return -1;
        bool is_reserved = holder->reservation && !claim->reservation;
        if (is_reserved && pin_set_add(blocked->reserved, held->cpus) < 0)
            return -1;
        count_holder(blocked, ledger->topo, held->cpus, holder->is_idle);
    }
    return 0;
}

static int add_load(struct blocked *blocked, const struct pin_topo *topo, const struct load *load)
{
    if (pin_set_add(blocked->by_anyone, blocked->by_pin) < 0 ||
        pin_set_add(blocked->share_last, blocked->reserved) < 0)
        return -1;
    if (!load->taken)
        return 0;
    count_holder(blocked, topo, load->taken, false);
    return pin_set_add(blocked->by_anyone, load->taken);
}

static int blocked_init(struct blocked *blocked, const struct ledger *ledger,
                        const struct load *load)
{
    size_t ncores = ledger->topo->ncores;
    *blocked = (struct blocked){hwloc_bitmap_alloc(), hwloc_bitmap_alloc(),
                                hwloc_bitmap_alloc(), hwloc_bitmap_alloc(),
                                hwloc_bitmap_alloc(), calloc(ncores, sizeof *blocked->penalties)};
    if (!blocked->by_pin || !blocked->by_anyone || !blocked->reserved || !blocked->share_last ||
        !blocked->gpus || !blocked->penalties)
        return -1;
    if (load->penalties)
        memcpy(blocked->penalties, load->penalties, ncores * sizeof *blocked->penalties);
    return 0;
}

static void blocked_clear(struct blocked *blocked)
{
    hwloc_bitmap_free(blocked->by_pin);
    hwloc_bitmap_free(blocked->by_anyone);
    hwloc_bitmap_free(blocked->reserved);
    hwloc_bitmap_free(blocked->share_last);
    hwloc_bitmap_free(blocked->gpus);
    free(blocked->penalties);
}

static int place_around(hwloc_const_bitmap_t taken, const struct blocked *blocked,
                        const struct pin_topo *topo, struct claim *claim, struct pin_error *err)
{
    struct pin_occupancy occupancy = {taken, blocked->gpus, blocked->penalties};
    struct pin_request request = claim_fitted_request(claim);
    pin_placement_clear(&claim->placement);
    return pin_place(topo, &occupancy, &request, &claim->placement, err);
}

/* Whether the waiter could run if all claims that yield gave way. */
static bool would_run(const struct ledger *ledger, const struct claim *waiter,
                      const struct load *load)
{
    struct blocked blocked;
    struct claim trial = *waiter;
    struct pin_error err;
    trial.placement = (struct pin_placement){0};
    bool fits =
        blocked_init(&blocked, ledger, load) == 0 &&
        add_holders(&blocked, ledger, waiter, false) == 0 &&
        add_load(&blocked, ledger->topo, load) == 0 &&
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

bool queue_wants_cores_of(const struct ledger *ledger, const struct claim *claim,
                          const struct load *load)
{
    hwloc_bitmap_t wanted = hwloc_bitmap_alloc();
    bool wants = wanted && add_wanted(wanted, ledger, claim, load) == 0 &&
                 hwloc_bitmap_intersects(wanted, claim->placement.cpus);
    hwloc_bitmap_free(wanted);
    return wants;
}

static int find_blocked(struct blocked *blocked, const struct ledger *ledger,
                        const struct claim *claim, const struct load *load, int64_t now)
{
    if (blocked_init(blocked, ledger, load) < 0)
        return -1;
    if (claim->request.yields && add_wanted(blocked->by_pin, ledger, claim, load) < 0)
        return -1;
    if (add_holders(blocked, ledger, claim, true) < 0)
        return -1;
    bool takes_turns = claim_holds_cores(claim) && !claim->reservation;
    struct kept kept = {blocked->by_pin, blocked->share_last, blocked->gpus};
    if (takes_turns && kept_find(&kept, ledger, claim, now) < 0)
        return -1;
    return add_load(blocked, ledger->topo, load);
}

static bool shares_a_core(const struct blocked *blocked, const struct pin_topo *topo,
                          const struct claim *claim)
{
    PIN_FOREACH (cpu, claim->placement.cpus) {
        if (blocked->penalties[pin_topo_core_of(topo, cpu)].holders > 0)
            return true;
    }
    return false;
}

static int share_with_pin(const struct blocked *blocked, const struct pin_topo *topo,
                          struct claim *claim, struct pin_error *err)
{
    if (place_around(blocked->share_last, blocked, topo, claim, err) == 0)
        return 0;
    if (err->code != PIN_FULL || place_around(blocked->reserved, blocked, topo, claim, err) < 0)
        return -1;
    claim->took_kept_cores = true;
    return 0;
}

static int decide(const struct blocked *blocked, const struct pin_topo *topo, struct claim *claim,
                  struct pin_error *err)
{
    claim->shared = claim->took_kept_cores = false;
    if (place_around(blocked->by_anyone, blocked, topo, claim, err) == 0)
        return 0;
    if (err->code != PIN_FULL)
        return -1;

    /* Foreign load may never end, so by default nobody waits for it. */
    bool has_foreign_load = !hwloc_bitmap_isequal(blocked->by_anyone, blocked->by_pin);
    int result = -1;
    if (claim->when_full == PIN_WHEN_FULL_SHARE)
        result = share_with_pin(blocked, topo, claim, err);
    else if (claim->when_full == PIN_WHEN_FULL_DEFAULT && has_foreign_load)
        result = place_around(blocked->by_pin, blocked, topo, claim, err);
    claim->shared = result == 0 && shares_a_core(blocked, topo, claim);
    return result;
}

int queue_place(const struct ledger *ledger, struct claim *claim, const struct load *load,
                int64_t now, struct pin_error *err)
{
    if (claim->turn.paused)
        return pin_fail(err, PIN_FULL, "the job is stopped");
    if (cap_check(ledger, claim, claim->demand.ncores, err) < 0)
        return -1;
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
    *count = 0;
    for (size_t core = 0; result == 0 && core < ledger->topo->ncores; core++) {
        hwloc_const_bitmap_t cpus = ledger->topo->cores[core].cpus;
        *count += hwloc_bitmap_intersects(cpus, claim->demand.cpus) &&
                  !hwloc_bitmap_intersects(cpus, blocked.by_anyone);
    }
    blocked_clear(&blocked);
    return result;
}

static bool is_one_unnamed_group(const struct pin_request *request)
{
    return request->ngroups == 1 && request->groups->nnamed == 0;
}

bool queue_is_stuck_behind(const struct claim *claim, const struct claim *ahead)
{
    const struct pin_request *own = &claim->request, *other = &ahead->request;
    if (claim->uid != ahead->uid || claim->parent != ahead->parent)
        return false;
    if (claim->turn.timeout > 0 && claim->turn.timeout != ahead->turn.timeout)
        return false; /* it may fit in before a waiter where the other does not */
    if (claim->when_full != ahead->when_full || claim->nranks != ahead->nranks)
        return false;
    if (!is_one_unnamed_group(own) || !is_one_unnamed_group(other))
        return false;
    if (other->yields || ahead->turn.paused || pin_request_ngpus(other) > 0)
        return false; /* it may wait for more than cores */
    return pin_groups_alike(own->groups, other->groups) &&
           hwloc_bitmap_isequal(claim->demand.cpus, ahead->demand.cpus);
}
