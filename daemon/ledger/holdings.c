#include "daemon/ledger/holdings.h"

#include <stdlib.h>

#include "daemon/ledger/width.h"

void holdings_init(struct holdings *holdings)
{
    *holdings = (struct holdings){0};
    TAILQ_INIT(&holdings->special);
}

static void forget(struct holding *holding)
{
    LIST_REMOVE(holding, link);
    hwloc_bitmap_free(holding->cpus);
    free(holding);
}

void holdings_clear(struct holdings *holdings)
{
    for (struct holding *holding = LIST_FIRST(&holdings->plain), *next; holding; holding = next) {
        next = LIST_NEXT(holding, link);
        forget(holding);
    }
}

void holdings_add(struct holdings *holdings, struct claim *claim)
{
    claim->grant_number = ++holdings->grants;
    TAILQ_INSERT_TAIL(&holdings->special, claim, in_special);
}

/* Clearing a bit that is set allocates nothing. */
static void leave_holding(struct claim *claim)
{
    PIN_FOREACH (cpu, claim->placement.cpus)
        hwloc_bitmap_clr(claim->holding->cpus, (unsigned)cpu);
    if (hwloc_bitmap_iszero(claim->holding->cpus))
        forget(claim->holding);
    claim->holding = NULL;
}

void holdings_remove(struct holdings *holdings, struct claim *claim)
{
    if (claim->holding)
        leave_holding(claim);
    else
        TAILQ_REMOVE(&holdings->special, claim, in_special);
}

void holdings_single_out(struct holdings *holdings, struct claim *claim)
{
    if (!claim->holding)
        return;
    leave_holding(claim);
    struct claim *earlier = TAILQ_LAST(&holdings->special, special_claims);
    while (earlier && earlier->grant_number > claim->grant_number)
        earlier = TAILQ_PREV(earlier, special_claims, in_special);
    if (earlier)
        TAILQ_INSERT_AFTER(&holdings->special, earlier, claim, in_special);
    else
        TAILQ_INSERT_HEAD(&holdings->special, claim, in_special);
}

static bool holds_only_cores(const struct claim *holder)
{
    return !holder->reservation && !holder->request.yields && !holder->request.memory &&
           claim_holds_cores(holder) && hwloc_bitmap_iszero(holder->placement.gpus) &&
           !hwloc_bitmap_iszero(holder->placement.cpus);
}

/* See order.h and overdue.h. */
static bool concerns_waiters(const struct claim *holder)
{
    const struct turn *turn = &holder->turn;
    return turn->spans_hosts || holder->took_kept_cores ||
           ((turn->detached || turn->promoted) && holder->ranks[0].pid == 0);
}

bool holdings_is_plain(const struct claim *holder)
{
    return holds_only_cores(holder) && !concerns_waiters(holder) && !holder->shared &&
           !holder->is_contended && !holder->is_idle && !holder->had_spare &&
           width_is_settled(holder);
}

/* NULL if memory ran out. */
static struct holding *holding_for(struct holdings *holdings, const struct claim *holder)
{
    struct holding *holding;
    LIST_FOREACH (holding, &holdings->plain, link) {
        if (holding->uid == holder->uid && holding->parent == holder->parent)
            return holding;
    }
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    if (!cpus || !(holding = malloc(sizeof *holding))) {
        hwloc_bitmap_free(cpus);
        return NULL;
    }
    *holding = (struct holding){holder->uid, holder->parent, .cpus = cpus};
    LIST_INSERT_HEAD(&holdings->plain, holding, link);
    return holding;
}

static bool has_cores_apart(const struct pin_topo *topo, const struct claim *holder,
                            const struct holding *holding)
{
    PIN_FOREACH (cpu, holder->placement.cpus) {
        int core = pin_topo_core_of(topo, cpu);
        if (core < 0 || hwloc_bitmap_intersects(topo->cores[core].cpus, holding->cpus))
            return false;
    }
    return true;
}

void holdings_sum(struct holdings *holdings, const struct pin_topo *topo)
{
    for (struct claim *holder = TAILQ_FIRST(&holdings->special), *next; holder; holder = next) {
        next = TAILQ_NEXT(holder, in_special);
        struct holding *holding = holdings_is_plain(holder) ? holding_for(holdings, holder) : NULL;
        if (holding && has_cores_apart(topo, holder, holding) &&
            pin_set_add(holding->cpus, holder->placement.cpus) == 0) {
            TAILQ_REMOVE(&holdings->special, holder, in_special);
            holder->holding = holding;
        } else if (holding && hwloc_bitmap_iszero(holding->cpus)) {
            forget(holding);
        }
    }
}

int holdings_add_cpus(hwloc_bitmap_t cpus, const struct holdings *holdings,
                      const struct claim *parent)
{
    const struct holding *holding;
    LIST_FOREACH (holding, &holdings->plain, link) {
        if (holding->parent == parent && pin_set_add(cpus, holding->cpus) < 0)
            return -1;
    }
    return 0;
}
