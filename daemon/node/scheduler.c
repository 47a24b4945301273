#include "daemon/node/scheduler.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/host/locks.h"
#include "daemon/host/memory_report.h"
#include "daemon/ledger/guess.h"
#include "daemon/ledger/idle.h"
#include "daemon/ledger/store.h"
#include "daemon/ledger/width.h"
#include "daemon/node/move.h"
#include "daemon/node/rebalance.h"
#include "daemon/node/sharing.h"

enum { LOCK_ATTEMPTS = 8, LOCK_BACKOFF_MICROSECONDS = 2000 };
enum { LOOK_MICROSECONDS = 25000, LOOKING_MS = 3000 };

/* Adds the drained CPUs to a message that the node is too small. */
static void mention_drains(const struct node *node, const struct claim *claim, char *text,
                           size_t size)
{
    if (!claim->off_limits || !*text)
        return;
    struct drains_note note = drains_describe(&node->drains, claim->request.allowed);
    size_t used = strlen(text);
    if (*note.text)
        snprintf(text + used, size - used, "; left out: %s, until 'pinctl resume'", note.text);
    pin_make_printable(text);
}

int scheduler_fit(struct node *node, struct claim *claim, struct pin_error *err)
{
    if (pin_request_needs_devices(&claim->request) && pin_topo_load_devices(node->topo, err) < 0)
        return -1;
    if (!claim->demand.cpus && memory_check(&node->ledger, claim, err) < 0)
        return -1;
    if (claim_fit(claim, node->topo, node->drains.cpus, err) == 0)
        return 0;
    mention_drains(node, claim, err->text, sizeof err->text);
    return -1;
}

struct foreign *scheduler_foreign_for(struct node *node, const struct claim *claim)
{
    if (!claim->parent)
        return &node->foreign;
    return claim->parent->reservation ? &node->foreign_in_reservations : NULL;
}

static int find_foreign_gpus(struct node *node)
{
    hwloc_bitmap_zero(node->foreign_gpus);
    return hwloc_bitmap_set_range(node->foreign_gpus, 0, (int)node->topo->gpus.count)
               ?: foreign_keep_gpus(&node->ledger, node->gpu_lock_file, node->foreign_gpus);
}

int scheduler_get_load(struct node *node, const struct claim *claim, struct load *load,
                       struct pin_error *err)
{
    const struct config config = node->config;
    int64_t linger_until = node->locks_linger_until;
    struct foreign *foreign = scheduler_foreign_for(node, claim);
    *load = (struct load){0};
    if (foreign && foreign_get_load(foreign, claim->request.allowed, load, err) < 0)
        return -1;
    if (claim->parent) /* a batch job's launches are laid out alike every time */
        load->penalties = NULL;
    /* Anyone can lock anything, and a script for another launcher must not wait on that for ever.
     */
    if (claim->request.takes_turns && !config.system)
        load->busy_locks = NULL;
    if (pin_now() < linger_until)
        load->busy_locks = load->taken;
    load->users_apart = config.users_apart;
    if (pin_request_ngpus(&claim->request) == 0)
        return 0;
    load->gpus = node->foreign_gpus;
    return find_foreign_gpus(node) < 0 ? pin_fail_memory(err) : 0;
}

int scheduler_scan(struct node *node, const struct claim *claim, struct pin_error *err)
{
    struct foreign *foreign = scheduler_foreign_for(node, claim);
    return foreign ? node->backend->scan_load(foreign, claim->owner.pid, err) : 0;
}

/* Jobs turn idle without any event, and most often when they have just started. */
static void look_soon(struct node *node, const struct claim *waiter)
{
    const struct claim *youngest = TAILQ_LAST(&node->ledger.granted, claims);
    if (youngest && pin_now() - MAX(youngest->since, waiter->since) < LOOKING_MS &&
        !evtimer_pending(node->look, NULL))
        event_add(node->look, &(struct timeval){.tv_usec = LOOK_MICROSECONDS});
}

void scheduler_look(evutil_socket_t fd, short what, void *context)
{
    (void)fd, (void)what;
    struct node *node = context;
    const struct claim *waiter, *last = NULL;
    TAILQ_FOREACH (waiter, &node->ledger.waiting, link) {
        if (!waiter->request.takes_turns)
            continue;
        if ((!last || waiter->parent != last->parent) &&
            idle_look(&node->ledger, waiter, pin_now()))
            event_active(node->service, EV_TIMEOUT, 0);
        look_soon(node, last = waiter);
    }
}

static bool cares_who_is_idle(const struct claim *claim)
{
    return claim->request.takes_turns || claim->when_full == PIN_WHEN_FULL_SHARE;
}

static int place(struct node *node, struct claim *claim, struct pin_error *err)
{
    struct ledger *ledger = &node->ledger;
    struct load load;
    if ((claim->fit_is_stale && scheduler_fit(node, claim, err) < 0) ||
        memory_check(ledger, claim, err) < 0 || scheduler_get_load(node, claim, &load, err) < 0)
        return -1;
    int result = guess_place(ledger, claim, load, pin_now(), err);
    bool is_full = result == 0 ? claim->shared : err->code == PIN_FULL;
    if (is_full && cares_who_is_idle(claim) && idle_look(ledger, claim, pin_now()))
        result = guess_place(ledger, claim, load, pin_now(), err);
    if (result < 0 && claim->request.takes_turns)
        look_soon(node, claim);
    if (result == 0 && claim->placement.crowded)
        mention_drains(node, claim, claim->placement.warning, sizeof claim->placement.warning);
    return result;
}

static void take_locks(const struct node *node, struct claim *claim)
{
    const struct pin_placement *placement = &claim->placement;
    bool has_gpus = !hwloc_bitmap_iszero(placement->gpus);
    claim->locks = locks_take(has_gpus ? node->gpu_lock_file : node->lock_file, placement->cpus);
    claim->locks_are_for_gpus =
        has_gpus && node->config.private_locks == node->backend->has_real_cpus;
    pin_locks_add(claim->locks, PIN_LOCKS_FIRST_GPU, placement->gpus);
}

static bool has_lost_gpus(struct node *node, const struct claim *claim)
{
    hwloc_bitmap_t gpus = node->foreign_gpus;
    if (hwloc_bitmap_iszero(claim->placement.gpus))
        return false;
    if (claim->granted && !claim->parent) {
        if (hwloc_bitmap_copy(gpus, claim->placement.gpus) < 0)
            return true;
        locks_keep_contested_gpus(claim->locks, gpus);
        return !hwloc_bitmap_iszero(gpus);
    }
    return hwloc_bitmap_copy(gpus, claim->placement.gpus) < 0 ||
           foreign_keep_gpus(&node->ledger, claim->locks, gpus) < 0 || !hwloc_bitmap_iszero(gpus);
}

bool scheduler_regain_locks(struct node *node, struct claim *claim)
{
    take_locks(node, claim);
    hwloc_bitmap_zero(node->foreign.taken);
    /* The locks of a job that shares its cores would hide another daemon's. */
    return !has_lost_gpus(node, claim) &&
           (claim->parent || (!claim->shared && !foreign_raced(&node->foreign, claim)));
}

/* Two daemons that lock the same CPU both see it, and both back off. After some attempts a claim
 * that may share goes ahead, so that nobody can stall a launch by playing with locks. */
static int place_and_lock(struct node *node, struct claim *claim, struct pin_error *err)
{
    bool may_share =
        claim->when_full == PIN_WHEN_FULL_DEFAULT || claim->when_full == PIN_WHEN_FULL_SHARE;
    for (int attempt = 1; attempt <= LOCK_ATTEMPTS; attempt++) {
        if (place(node, claim, err) < 0)
            return -1;
        take_locks(node, claim);
        if (claim->locks < 0 && node->gpu_lock_file >= 0 && pin_request_ngpus(&claim->request) > 0)
            return pin_fail_errno(err, "pind cannot lock the GPUs");
        bool raced = !claim->parent && foreign_raced(&node->foreign, claim);
        if (!has_lost_gpus(node, claim) && (!raced || (may_share && attempt == LOCK_ATTEMPTS))) {
            claim->shared |= raced;
            return 0;
        }
        locks_drop(&claim->locks);
        usleep((useconds_t)random() % LOCK_BACKOFF_MICROSECONDS);
    }
    return pin_fail(err, PIN_FULL, "another user's job has just taken what was free");
}

int scheduler_grant(struct node *node, struct claim *claim, struct pin_error *err)
{
    int64_t arrived = claim->since;
    int result = place_and_lock(node, claim, err);
    claim->since = pin_now();
    if (result < 0 || width_start(claim, err) < 0 ||
        move_lenders_off(node, claim, claim->placement.cpus, err) < 0 ||
        store_save(node->store, claim, err) < 0) {
        locks_drop(&claim->locks);
        pin_placement_clear(&claim->placement);
        claim->since = arrived;
        return -1;
    }
    node->grants++;
    node->waited += claim->since - arrived;
    ledger_grant(&node->ledger, claim);
    pin_close(&claim->notify_fd);
    if (claim->shared)
        sharing_begin(node, claim);
    if (claim->shared || claim_is_flexible(claim) || node->config.max_cores > 0)
        rebalance_soon(node);
    holdings_sum(&node->ledger.holdings, node->topo);
    return 0;
}

int scheduler_preview(struct node *node, struct claim *claim, struct pin_error *err)
{
    return scheduler_scan(node, claim, err) < 0 ? -1 : place(node, claim, err);
}

int scheduler_count_free(struct node *node, const struct claim *claim, size_t *count,
                         struct pin_error *err)
{
    struct load load;
    if (scheduler_scan(node, claim, err) < 0 || scheduler_get_load(node, claim, &load, err) < 0)
        return -1;
    return queue_count_free(&node->ledger, claim, &load, pin_now(), count, err);
}

size_t scheduler_count_most(struct node *node, const struct claim *claim)
{
    struct load load;
    return scheduler_get_load(node, claim, &load, NULL) < 0
               ? SIZE_MAX
               : queue_count_most(&node->ledger, claim, load, pin_now());
}

bool scheduler_should_yield(struct node *node, const struct claim *claim)
{
    struct load load;
    if (!claim->granted || !claim->request.yields)
        return false;
    if (claim->is_recalled || (claim_avoids_drains(claim) &&
                               hwloc_bitmap_intersects(claim->placement.cpus, node->drains.cpus)))
        return true;
    return scheduler_get_load(node, claim, &load, NULL) == 0 &&
           queue_wants_cores_of(&node->ledger, claim, &load);
}

size_t scheduler_count_spare(struct node *node, const struct claim *claim)
{
    const struct foreign *foreign = scheduler_foreign_for(node, claim);
    struct load load = {.taken = foreign ? foreign->taken : NULL};
    size_t count = 0;
    if (claim->demand.cpus) /* a claim restored from disk has none */
        queue_count_free(&node->ledger, claim, &load, pin_now(), &count, NULL);
    return count;
}
