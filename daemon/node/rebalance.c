#include "daemon/node/rebalance.h"

#include <time.h>

#include "daemon/host/members.h"
#include "daemon/ledger/cap.h"
#include "daemon/ledger/lending.h"
#include "daemon/node/draft.h"
#include "daemon/node/move.h"
#include "daemon/node/scheduler.h"
#include "daemon/node/sharing.h"
#include "daemon/util/log.h"

enum {
    /* Foreign load ends, and cores stop being kept, without any event. */
    POLL_MS = 400,
    POLL_COST_FACTOR = 50,
    /* After a costly pass it rests, however many events there are. */
    COSTLY_MS = 10,
    REST_COST_FACTOR = 4,
    /* A rank that has given cores back does not grow at once: short jobs often come in a row. */
    GROWTH_PAUSE_MS = 500,
};

struct pass {
    struct node *node;
    struct overlap overlap;
    hwloc_bitmap_t shared; /* the CPUs that the claim in hand shares */
    bool has_scanned[2];   /* by enum foreign_scope */
    bool has_lenders;
    bool looks_again; /* somebody is left wanting, and no event may tell when that can end */
    clock_t began;
    struct pin_error err;
};

typedef int step(struct pass *pass, struct claim *claim);

static void start_timer(struct event *timer, int64_t ms)
{
    event_add(timer, &(struct timeval){ms / 1000, ms % 1000 * 1000});
}

void rebalance_soon(struct node *node)
{
    int64_t rest = node->rebalance_after - pin_now();
    if (TAILQ_EMPTY(&node->ledger.granted))
        return;
    if (rest > 0)
        start_timer(node->separation, rest);
    else
        event_active(node->separation, EV_TIMEOUT, 0);
}

static int scan_once(struct pass *pass, const struct claim *claim)
{
    struct foreign *foreign = scheduler_foreign_for(pass->node, claim);
    bool *has_scanned = &pass->has_scanned[foreign != &pass->node->foreign];
    if (!foreign || *has_scanned)
        return 0;
    *has_scanned = true;
    members_note_suspended(&pass->node->ledger);
    return pass->node->backend->scan_load(foreign, 0, &pass->err);
}

static int find_shared(struct pass *pass, const struct claim *claim, bool skips_suspended)
{
    if (scan_once(pass, claim) < 0)
        return -1;
    if (overlap_find(&pass->overlap, &pass->node->ledger, claim, skips_suspended) < 0 ||
        sharing_find(pass->shared, pass->node, claim, &pass->overlap) < 0)
        return pin_fail_memory(&pass->err);
    return 0;
}

static void note_wanting(struct pass *pass, const struct claim *claim)
{
    const struct foreign *foreign = scheduler_foreign_for(pass->node, claim);
    pass->looks_again |= (foreign && !hwloc_bitmap_iszero(foreign->taken)) ||
                         !TAILQ_EMPTY(&pass->node->ledger.waiting);
}

/* Sharing */

static bool may_share(const struct claim *claim)
{
    return claim->shared || claim->is_contended;
}

/* So that a thousand jobs on a full node do not each search it. */
static bool has_no_room(struct pass *pass, const struct claim *claim, struct reach reach)
{
    const struct node *node = pass->node;
    hwloc_const_bitmap_t all = claim->parent ? claim->parent->placement.cpus : node->topo->cpus;
    return reach.level == 0 && hwloc_bitmap_isincluded(all, pass->overlap.once);
}

static int leave(struct pass *pass, struct claim *claim, struct reach reach)
{
    struct node *node = pass->node;
    if (!may_share(claim) || !move_is_possible(node, claim))
        return 0;
    if (overlap_find(&pass->overlap, &node->ledger, claim, reach.takes_suspended) < 0)
        return pin_fail_memory(&pass->err);
    if (has_no_room(pass, claim, reach))
        return 0;
    if (find_shared(pass, claim, reach.takes_suspended) < 0)
        return -1;
    if (hwloc_bitmap_iszero(pass->shared))
        return 0;
    struct draft draft;
    int result = draft_begin(&draft, node, claim, reach, &pass->err)
                     ?: draft_leave(&draft, claim, pass->shared, &pass->err)
                            ?: draft_commit(&draft, node, claim, &pass->err);
    pass->overlap.is_known &= draft.ncores == 0;
    draft_end(&draft);
    return result;
}

static int leave_for_near(struct pass *pass, struct claim *claim)
{
    return leave(pass, claim, (struct reach){.near_only = true});
}

static int leave_for_free(struct pass *pass, struct claim *claim)
{
    return leave(pass, claim, (struct reach){0});
}

static int leave_for_lent(struct pass *pass, struct claim *claim, size_t level)
{
    struct loan loan = {&pass->node->ledger, claim, level, pass->node->config.users_apart};
    return may_share(claim) && pass->has_lenders && lending_count(&loan) > 0
               ? leave(pass, claim, (struct reach){.level = level})
               : 0;
}

static int leave_for_any(struct pass *pass, struct claim *claim)
{
    if (leave_for_lent(pass, claim, WIDTH_ANY) < 0 || leave_for_lent(pass, claim, 1) < 0)
        return -1;
    bool is_running_batch_job = claim->reservation && !claim_is_suspended(claim);
    return is_running_batch_job ? leave(pass, claim, (struct reach){.takes_suspended = true}) : 0;
}

/* Takes `cpus` from the claim if they are in `among`, which may be NULL for all. Frees `cpus`. */
static int drop(struct pass *pass, struct claim *claim, hwloc_bitmap_t cpus,
                hwloc_const_bitmap_t among)
{
    int result = 0;
    if (!cpus || (among && pin_keep_cores_of(pass->node->topo, cpus, among) < 0)) {
        result = pin_fail_memory(&pass->err);
    } else if (!hwloc_bitmap_iszero(cpus) && move_is_possible(pass->node, claim)) {
        result = move_off(pass->node, claim, cpus, &pass->err);
        pass->overlap.is_known = false;
    }
    hwloc_bitmap_free(cpus);
    return result;
}

/* The cores beyond each rank's width at a level and, if `keeps_start`, at its start. NULL if memory
 * ran out. */
static hwloc_bitmap_t surplus_of(const struct pass *pass, const struct claim *claim, size_t level,
                                 bool keeps_start)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    for (size_t i = 0; cpus && i < claim->nranks; i++) {
        size_t width =
            MAX(width_at(claim, i, level), keeps_start ? claim->ranks[i].start_width : 1);
        if (width_add_surplus(cpus, pass->node->topo, claim, i, width) < 0) {
            hwloc_bitmap_free(cpus);
            return NULL;
        }
    }
    return cpus;
}

static bool has_surplus(const struct claim *claim)
{
    for (size_t i = 0; claim->request.movable && i < claim->nranks; i++) {
        if (width_at(claim, i, 1) < claim->placement.domains[i].width)
            return true;
    }
    return false;
}

/* A job of the same user has been let in on the strength of these cores. */
static int drop_beyond_cap(struct pass *pass, struct claim *claim)
{
    const struct ledger *ledger = &pass->node->ledger;
    size_t excess = width_count_spare(claim) > 0 ? cap_excess(ledger, claim) : 0;
    if (excess == 0)
        return 0;
    size_t level = ledger->topo->ncores;
    while (level > 1 && width_count_spare_above(claim, level) < excess)
        level--;
    claim->lent_at = pin_now();
    return drop(pass, claim, surplus_of(pass, claim, level, !claim->request.divides), NULL);
}

/* A rank gives up what it has grown into and left idle, any idle core that it shares, and whatever
 * it can spare where foreign load has come. */
static int drop_unneeded(struct pass *pass, struct claim *claim)
{
    if (claim->had_spare || width_count_spare(claim) > 0)
        move_locks(pass->node, claim);
    if (!has_surplus(claim))
        return 0;
    pass->has_lenders = true;
    if (drop(pass, claim, surplus_of(pass, claim, WIDTH_ANY, true), NULL) < 0 ||
        drop_beyond_cap(pass, claim) < 0)
        return -1;
    if (!may_share(claim))
        return 0;
    if (find_shared(pass, claim, false) < 0 ||
        drop(pass, claim, surplus_of(pass, claim, WIDTH_ANY, false), pass->shared) < 0 ||
        find_shared(pass, claim, false) < 0)
        return -1;
    if (pin_set_remove(pass->shared, pass->overlap.twice) < 0)
        return pin_fail_memory(&pass->err);
    return drop(pass, claim, surplus_of(pass, claim, 1, false), pass->shared);
}

static int record_sharing(struct pass *pass, struct claim *claim)
{
    if (!may_share(claim))
        return 0;
    if (find_shared(pass, claim, false) < 0)
        return -1;
    claim->is_contended = false;
    sharing_set(pass->node, claim, !hwloc_bitmap_iszero(pass->shared));
    if (claim->shared && move_is_possible(pass->node, claim)) {
        note_wanting(pass, claim);
        pass->looks_again |= !hwloc_bitmap_isincluded(pass->shared, pass->overlap.twice);
    }
    return 0;
}

/* Widths */

/* How many more cores the claim may have, up to `wanted`. */
static size_t room_to_grow(const struct node *node, const struct claim *claim, size_t wanted)
{
    size_t most = claim_most_cores(claim);
    size_t held = pin_topo_count_cores(node->topo, claim->placement.cpus);
    size_t room = MIN(wanted, MAX(most - MIN(held, most), width_deficit(claim, 1)));
    return MIN(room, cap_room(&node->ledger, claim));
}

static int widen(struct pass *pass, struct claim *claim, size_t level, struct reach reach)
{
    struct node *node = pass->node;
    size_t most = width_deficit(claim, level);
    if (most == 0 || (most = room_to_grow(node, claim, most)) == 0)
        return 0;
    reach.takes_kept = true;
    struct draft draft;
    int result = draft_begin(&draft, node, claim, reach, &pass->err)
                     ?: draft_widen(&draft, claim, level, most, &pass->err)
                            ?: draft_commit(&draft, node, claim, &pass->err);
    if (result == 0 && reach.shares && draft.ncores > 0) {
        claim->is_contended = true; /* in case it is foreign load that it shares with */
        sharing_begin(node, claim);
        sharing_recall_sweeps(node, claim);
    }
    pass->overlap.is_known &= draft.ncores == 0;
    draft_end(&draft);
    return result;
}

/* A rank that uses its guess has it, by sharing if there is no other way. */
static int restore_guess(struct pass *pass, struct claim *claim)
{
    static const struct reach reaches[] = {
        {0}, {.level = WIDTH_ANY}, {.level = 1}, {.shares = true}};
    if (width_deficit(claim, 1) == 0 || !move_is_possible(pass->node, claim))
        return 0;
    int result = scan_once(pass, claim);
    for (size_t i = 0; result == 0 && i < PIN_COUNT(reaches); i++)
        result = widen(pass, claim, 1, reaches[i]);
    return result;
}

/* Another user could take the cores that it has lent to its own, and never be shared with. */
static int keep_guess_from_others(struct pass *pass, struct claim *claim)
{
    if (!pass->node->config.users_apart || width_deficit(claim, WIDTH_GUARANTEED) == 0 ||
        !move_is_possible(pass->node, claim))
        return 0;
    return scan_once(pass, claim) ?: widen(pass, claim, WIDTH_GUARANTEED, (struct reach){0});
}

static size_t deficit_at(void *claim, size_t level)
{
    return width_deficit(claim, level);
}

/* Into free cores, then into idle ones, and then evenly with the other ranks that have grown. */
static int grow(struct pass *pass, struct claim *claim)
{
    struct node *node = pass->node;
    if (width_deficit(claim, WIDTH_ANY) == 0 || !move_is_possible(node, claim))
        return 0;
    if (pin_now() - claim->lent_at < GROWTH_PAUSE_MS) {
        pass->looks_again = true;
        return 0;
    }
    struct loan loan = {&node->ledger, claim, WIDTH_ANY, node->config.users_apart};
    if (scan_once(pass, claim) < 0 || widen(pass, claim, WIDTH_ANY, (struct reach){0}) < 0 ||
        (lending_count(&loan) > 0 &&
         widen(pass, claim, WIDTH_ANY, (struct reach){.level = WIDTH_ANY}) < 0))
        return -1;
    size_t level = lending_find_level(loan, deficit_at, claim);
    if (level > 0 && widen(pass, claim, level, (struct reach){.level = level}) < 0)
        return -1;
    if (width_deficit(claim, WIDTH_ANY) > 0)
        note_wanting(pass, claim);
    return 0;
}

/* Each step goes over all claims before the next begins, except that none would change a plain one.
 * The youngest go first, since they have least in their caches and their memory. */
static void run(struct node *node, step *const steps[], size_t nsteps)
{
    struct pass pass = {.node = node, .shared = hwloc_bitmap_alloc(), .began = clock()};
    int result = pass.shared ? 0 : pin_fail_memory(&pass.err);
    for (size_t i = 0; i < nsteps; i++) {
        for (struct claim *claim = TAILQ_LAST(&node->ledger.holdings.special, special_claims);
             claim && result == 0; claim = TAILQ_PREV(claim, special_claims, in_special))
            result = steps[i](&pass, claim);
    }
    if (result < 0)
        LOG("cannot move a job just now: %s", pass.err.text);
    holdings_sum(&node->ledger.holdings, node->topo);
    overlap_clear(&pass.overlap);
    hwloc_bitmap_free(pass.shared);
    int64_t cost = (clock() - pass.began) / (CLOCKS_PER_SEC / 1000);
    if (cost >= COSTLY_MS)
        node->rebalance_after = MAX(node->rebalance_after, pin_now() + REST_COST_FACTOR * cost);
    if ((result < 0 || pass.looks_again) && !evtimer_pending(node->separation, NULL))
        start_timer(node->separation, MAX(POLL_MS, POLL_COST_FACTOR * cost));
}

void rebalance_separate(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    static step *const steps[] = {drop_unneeded, leave_for_near, leave_for_free,
                                  leave_for_any, restore_guess,  keep_guess_from_others,
                                  record_sharing};
    struct node *node = context;
    run(node, steps, PIN_COUNT(steps));
    start_timer(node->growth, 0);
}

void rebalance_grow(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    run(context, (step *const[]){grow}, 1);
}
