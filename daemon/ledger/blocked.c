#include "daemon/ledger/blocked.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/ledger/kept.h"
#include "daemon/ledger/lending.h"

/* What a holder adds to the cost of a core. Many of one kind are better than one of the next. */
enum {
    COST_LENT = 1,
    COST_LENT_BY_OTHER = 2,
    COST_IDLE = 4,
    COST_BUSY = 256,
    COST_OTHER_USER = 512
};

/* A job that has run this long is unlikely to end while a link waits for it. */
enum { LONG_RUNNING_MS = 60000 };

int blocked_init(struct blocked *blocked, const struct ledger *ledger, const struct claim *claim,
                 const struct load *load, int64_t now)
{
    size_t ncores = ledger->topo->ncores;
    *blocked = (struct blocked){ledger, claim, load, now,
                                .penalties = calloc(ncores, sizeof *blocked->penalties)};
    hwloc_bitmap_t *sets[] = {&blocked->by_anyone, &blocked->by_pin,     &blocked->by_busy,
                              &blocked->never,     &blocked->share_last, &blocked->occupied,
                              &blocked->gpus,      &blocked->scratch};
    bool whole = blocked->penalties != NULL;
    for (size_t i = 0; whole && i < PIN_COUNT(sets); i++)
        whole = (*sets[i] = hwloc_bitmap_alloc()) != NULL;
    if (whole && load->penalties)
        memcpy(blocked->penalties, load->penalties, ncores * sizeof *blocked->penalties);
    return whole ? 0 : -1;
}

void blocked_clear(struct blocked *blocked)
{
    hwloc_bitmap_t sets[] = {blocked->by_anyone, blocked->by_pin,     blocked->by_busy,
                             blocked->never,     blocked->share_last, blocked->occupied,
                             blocked->gpus,      blocked->scratch};
    for (size_t i = 0; i < PIN_COUNT(sets); i++)
        hwloc_bitmap_free(sets[i]);
    free(blocked->penalties);
}

/* Once for each core, at the first of its CPUs in the set. */
static void add_cost(struct blocked *blocked, hwloc_const_bitmap_t cpus, unsigned cost)
{
    const struct pin_topo *topo = blocked->ledger->topo;
    PIN_FOREACH (cpu, cpus) {
        int core = pin_topo_core_of(topo, cpu);
        size_t thread = core < 0 ? 0 : topo->cores[core].first_thread;
        while (core >= 0 && !hwloc_bitmap_isset(cpus, topo->threads[thread].cpu))
            thread++;
        if (core >= 0 && topo->threads[thread].cpu == (unsigned)cpu)
            blocked->penalties[core].holders += cost;
    }
}

static bool is_ancestor(const struct claim *ancestor, const struct claim *claim)
{
    while (claim && claim != ancestor)
        claim = claim->parent;
    return claim != NULL;
}

/* A job that takes back what it has lent does not wait for the borrower. */
static bool spares_other_user(const struct blocked *blocked, bool is_idle)
{
    const struct claim *claim = blocked->claim;
    bool spares = claim->request.spares_others && !claim->granted && !is_idle;
    return !claim->reservation && (blocked->load->users_apart || spares);
}

static bool is_never_shared(const struct blocked *blocked, const struct claim *holder)
{
    if (holder->reservation)
        return !blocked->claim->reservation;
    return holder->uid != blocked->claim->uid && spares_other_user(blocked, holder->is_long_idle);
}

/* The narrowest of the sets that the holder's CPUs belong in. */
static hwloc_bitmap_t set_for(const struct blocked *blocked, const struct claim *holder)
{
    if (is_never_shared(blocked, holder))
        return blocked->never;
    if (kept_was_taken_by(holder, blocked->claim))
        return blocked->by_anyone;
    bool runs_on = holder->uid == blocked->claim->uid && !holder->request.yields &&
                   blocked->now - holder->since >= LONG_RUNNING_MS;
    return holder->is_idle || runs_on ? blocked->by_pin : blocked->by_busy;
}

static unsigned cost_of(const struct blocked *blocked, const struct claim *holder)
{
    if (holder->is_idle)
        return COST_IDLE;
    return holder->uid == blocked->claim->uid ? COST_BUSY : COST_OTHER_USER;
}

static int add_sibling(struct blocked *blocked, const struct claim *holder)
{
    const struct load *load = blocked->load;
    struct loan loan = {blocked->ledger, blocked->claim, load->level, load->users_apart};
    hwloc_bitmap_t cpus = blocked->scratch;
    hwloc_bitmap_zero(cpus);
    if (lending_add_offer(cpus, &loan, holder) < 0)
        return -1;
    add_cost(blocked, cpus, COST_LENT);
    if (hwloc_bitmap_andnot(cpus, holder->placement.cpus, cpus) < 0)
        return -1;
    add_cost(blocked, cpus, cost_of(blocked, holder));
    return pin_set_add(set_for(blocked, holder), cpus) ?: pin_set_add(blocked->occupied, cpus);
}

static int add_holding(struct blocked *blocked, const struct holding *holding)
{
    bool is_own = holding->uid == blocked->claim->uid;
    hwloc_bitmap_t set = is_own                              ? blocked->by_pin
                         : spares_other_user(blocked, false) ? blocked->never
                                                             : blocked->by_busy;
    add_cost(blocked, holding->cpus, is_own ? COST_BUSY : COST_OTHER_USER);
    return pin_set_add(set, holding->cpus) ?: pin_set_add(blocked->occupied, holding->cpus);
}

int blocked_add_holders(struct blocked *blocked, bool yielding_too)
{
    const struct holding *holding;
    LIST_FOREACH (holding, &blocked->ledger->holdings.plain, link) {
        if (holding->parent == blocked->claim->parent && add_holding(blocked, holding) < 0)
            return -1;
    }
    const struct claim *holder;
    TAILQ_FOREACH (holder, &blocked->ledger->holdings.special, in_special) {
        if ((holder->request.yields && !yielding_too) ||
            (blocked->load->ignores_suspended && claim_is_suspended(holder)))
            continue;
        /* GPUs are exclusive at every level of nesting, since a parent may have none to divide. */
        if (!is_ancestor(holder, blocked->claim) &&
            pin_set_add(blocked->gpus, holder->placement.gpus) < 0)
            return -1;
        if (holder->parent == blocked->claim->parent && add_sibling(blocked, holder) < 0)
            return -1;
    }
    return 0;
}

int blocked_add_kept(struct blocked *blocked)
{
    struct kept kept = {blocked->by_busy, blocked->share_last, blocked->gpus};
    return kept_find(&kept, blocked->ledger, blocked->claim, blocked->now);
}

static int add_foreign(struct blocked *blocked)
{
    const struct load *load = blocked->load;
    const struct claim *claim = blocked->claim;
    if (load->gpus && pin_set_add(blocked->gpus, load->gpus) < 0)
        return -1;
    if (held_gpus_add(blocked->gpus, claim, blocked->ledger->topo) < 0)
        return -1;
    bool spares = spares_other_user(blocked, false);
    if (load->busy_locks &&
        pin_set_add(spares ? blocked->never : blocked->by_busy, load->busy_locks) < 0)
        return -1;
    if (!load->taken)
        return 0;
    hwloc_bitmap_t taken = blocked->scratch;
    bool borrows = load->spare && load->level > 0 && !claim->granted;
    if (hwloc_bitmap_copy(taken, load->taken) < 0 ||
        (borrows && pin_set_remove(taken, load->spare) < 0))
        return -1;
    if (borrows)
        add_cost(blocked, load->spare, COST_LENT_BY_OTHER);
    add_cost(blocked, taken, COST_BUSY);
    return pin_set_add(blocked->by_anyone, taken) ?: pin_set_add(blocked->occupied, taken);
}

int blocked_add_load(struct blocked *blocked)
{
    bool failed = add_foreign(blocked) < 0 ||
                  pin_set_add(blocked->share_last, blocked->never) < 0 ||
                  pin_set_add(blocked->by_busy, blocked->never) < 0 ||
                  pin_set_add(blocked->by_pin, blocked->by_busy) < 0 ||
                  pin_set_add(blocked->by_anyone, blocked->by_pin) < 0;
    return failed ? -1 : 0;
}

int blocked_complete_busy(const struct blocked *blocked)
{
    const struct claim *holder;
    TAILQ_FOREACH (holder, &blocked->ledger->granted, link) {
        if (holder->holding && holder->parent == blocked->claim->parent &&
            set_for(blocked, holder) == blocked->by_busy &&
            pin_set_add(blocked->by_busy, holder->placement.cpus) < 0)
            return -1;
    }
    return 0;
}
