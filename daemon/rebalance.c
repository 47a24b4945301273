#include "daemon/rebalance.h"

#include <time.h>

#include "daemon/cap.h"
#include "daemon/draft.h"
#include "daemon/lending.h"
#include "daemon/log.h"
#include "daemon/members.h"
#include "daemon/move.h"
#include "daemon/scheduler.h"
#include "daemon/sharing.h"

enum {
    /* Foreign load ends, and cores stop being kept, without any event. */
    POLL_MS = 400,
    POLL_COST_FACTOR = 50,
    /* A rank that has given cores back does not grow at once: short jobs often come in a row. */
    GROWTH_PAUSE_MS = 500,
};

struct pass {
    struct node *node;
    struct overlap overlap;
    hwloc_bitmap_t shared; /* the CPUs that the claim in hand shares */
    bool has_scanned[2];   /* by enum foreign_scope */
    bool looks_again;      /* somebody is left wanting, and no event may tell when that can end */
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
    if (!TAILQ_EMPTY(&node->ledger.granted))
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
    if (find_shared(pass, claim, reach.takes_suspended) < 0)
        return -1;
    if (hwloc_bitmap_iszero(pass->shared) || has_no_room(pass, claim, reach))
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
    return may_share(claim) && lending_count(&loan) > 0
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

/* Takes from each rank the cores that it neither uses nor, if `keeps_start`, started with. Only
 * those of `among` go, unless that is NULL. */
static int drop_idle(struct pass *pass, struct claim *claim, bool keeps_start,
                     hwloc_const_bitmap_t among)
{
    const struct pin_topo *topo = pass->node->topo;
    hwloc_bitmap_t idle = NULL;
    int result = 0;
    for (size_t i = 0; result == 0 && i < claim->nranks; i++) {
        size_t width =
            MAX(width_at(claim, i, WIDTH_ANY), keeps_start ? claim->ranks[i].start_width : 1);
        if (width >= claim->placement.domains[i].width)
            continue;
        idle = idle ?: hwloc_bitmap_alloc();
        result = idle ? width_add_surplus(idle, topo, claim, i, width) : -1;
    }
    if (result < 0 || (idle && among && pin_keep_cores_of(topo, idle, among) < 0))
        result = pin_fail_memory(&pass->err);
    else if (idle && move_is_possible(pass->node, claim))
        result = move_off(pass->node, claim, idle, &pass->err);
    pass->overlap.is_known &= !idle;
    hwloc_bitmap_free(idle);
    return result;
}

static int drop_unneeded(struct pass *pass, struct claim *claim)
{
    if (!claim->request.movable)
        return 0;
    if (drop_idle(pass, claim, true, NULL) < 0)
        return -1;
    if (!claim->shared)
        return 0;
    return find_shared(pass, claim, false) ?: drop_idle(pass, claim, false, pass->shared);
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
    size_t most = claim->parent ? 0 : claim->request.most_cores;
    size_t held = pin_topo_count_cores(node->topo, claim->placement.cpus);
    size_t room = most ? MIN(wanted, MAX(most - MIN(held, most), width_deficit(claim, 1))) : wanted;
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

/* Each step goes over all claims before the next begins. The youngest go first, since they have
 * least in their caches and their memory. */
static void run(struct node *node, step *const steps[], size_t nsteps)
{
    struct pass pass = {.node = node, .shared = hwloc_bitmap_alloc(), .began = clock()};
    int result = pass.shared ? 0 : pin_fail_memory(&pass.err);
    for (size_t i = 0; i < nsteps; i++) {
        for (struct claim *claim = TAILQ_LAST(&node->ledger.granted, claims); claim && result == 0;
             claim = TAILQ_PREV(claim, claims, link))
            result = steps[i](&pass, claim);
    }
    if (result < 0)
        LOG("cannot move a job just now: %s", pass.err.text);
    overlap_clear(&pass.overlap);
    hwloc_bitmap_free(pass.shared);
    int64_t cost = (clock() - pass.began) / (CLOCKS_PER_SEC / 1000);
    if ((result < 0 || pass.looks_again) && !evtimer_pending(node->separation, NULL))
        start_timer(node->separation, MAX(POLL_MS, POLL_COST_FACTOR * cost));
}

void rebalance_separate(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    static step *const steps[] = {drop_unneeded, leave_for_near, leave_for_free,
                                  leave_for_any, restore_guess,  record_sharing};
    struct node *node = context;
    run(node, steps, PIN_COUNT(steps));
    start_timer(node->growth, 0);
}

void rebalance_grow(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    run(context, (step *const[]){grow}, 1);
}
