#include "daemon/ledger/memory_room.h"

#include "daemon/ledger/kept.h"
#include "libpin/place/memory.h"

enum { MAX_BOUNDS = MEMORY_MAX_LIMITS + 2 };

const struct claim *memory_enclosure(const struct ledger *ledger, const struct claim *claim)
{
    const struct claim *found = NULL;
    if (claim->memory.floating_parent) {
        TAILQ_FOREACH (found, &ledger->holdings.special, in_special) {
            if (found->ticket == claim->memory.floating_parent)
                return found;
        }
    }
    for (found = claim->parent; found && !found->request.memory;)
        found = found->parent;
    return found;
}

static bool is_under_limit(const struct claim *claim, ino_t cgroup)
{
    for (size_t i = 0; i < claim->memory.nlimits; i++) {
        if (claim->memory.limits[i].cgroup == cgroup)
            return true;
    }
    return false;
}

bool memory_counts_in(const struct ledger *ledger, const struct claim *claim,
                      const struct memory_bound *bound)
{
    return claim->request.memory && memory_enclosure(ledger, claim) == bound->enclosure &&
           (bound->kind != BOUND_CGROUP || is_under_limit(claim, bound->cgroup));
}

/* The part of a claim that shows in the kernel's figures. */
static int64_t use_in(const struct claim *claim, const struct memory_bound *bound)
{
    return bound->enclosure ? 0 : claim->memory.used;
}

static int64_t unused(const struct claim *claim, const struct memory_bound *bound)
{
    return MAX(pin_request_memory(&claim->request) - use_in(claim, bound), 0);
}

struct pin_free_memory *memory_by_node(const struct ledger *ledger, const struct claim *claim,
                                       struct pin_free_memory *nodes)
{
    if (!claim->request.memory)
        return NULL;
    const struct memory_bound host = {.kind = BOUND_HOST};
    const struct claim *holder, *outermost = claim;
    while ((holder = memory_enclosure(ledger, outermost)))
        outermost = holder;
    *nodes = ledger->memory.nodes;
    TAILQ_FOREACH (holder, &ledger->holdings.special, in_special) {
        if (holder == outermost || !memory_counts_in(ledger, holder, &host))
            continue;
        for (size_t i = 0; i < holder->placement.nranks; i++)
            pin_nodes_take(nodes, holder->placement.domains[i].mems,
                           unused(holder, &host) / (int64_t)holder->nranks);
    }
    return nodes;
}

static bool has_only_some_nodes(const struct pin_topo *topo, hwloc_const_bitmap_t allowed)
{
    return allowed && hwloc_bitmap_intersects(allowed, topo->mems) &&
           !hwloc_bitmap_isincluded(topo->mems, allowed);
}

static size_t list_bounds(const struct ledger *ledger, const struct claim *claim,
                          struct memory_bound bounds[MAX_BOUNDS])
{
    const struct claim *enclosure = memory_enclosure(ledger, claim);
    if (enclosure) {
        int64_t total = pin_request_memory(&enclosure->request);
        bounds[0] = (struct memory_bound){BOUND_ENCLOSURE, .enclosure = enclosure,
                                          .memory = {total, total}};
        return 1;
    }
    size_t count = 0;
    bounds[count++] = (struct memory_bound){BOUND_HOST, .memory = ledger->memory.whole};
    hwloc_const_bitmap_t nodes = claim->request.allowed_mems;
    if (has_only_some_nodes(ledger->topo, nodes))
        bounds[count++] = (struct memory_bound){
            BOUND_NODES, .memory = {pin_nodes_total(ledger->topo, nodes),
                                    pin_nodes_free(&ledger->memory.nodes, nodes)}};
    for (size_t i = 0; i < claim->memory.nlimits; i++) {
        const struct memory_limit *limit = &claim->memory.limits[i];
        bounds[count++] =
            (struct memory_bound){BOUND_CGROUP, limit->cgroup, .memory = limit->memory};
    }
    return count;
}

struct memory_bound memory_smallest(const struct ledger *ledger, const struct claim *claim)
{
    struct memory_bound bounds[MAX_BOUNDS];
    size_t count = list_bounds(ledger, claim, bounds), least = 0;
    for (size_t i = 1; i < count; i++)
        least = bounds[i].memory.total < bounds[least].memory.total ? i : least;
    return bounds[least];
}

/* The percentage of a holder's ranks that are within the bound. */
static int64_t percent_in(const struct claim *holder, const struct claim *claim,
                          const struct memory_bound *bound)
{
    if (bound->kind != BOUND_NODES)
        return 100;
    size_t within = 0;
    for (size_t i = 0; i < holder->placement.nranks; i++)
        within += (size_t)hwloc_bitmap_intersects(holder->placement.domains[i].mems,
                                                  claim->request.allowed_mems);
    return (int64_t)howmany(100 * within, holder->nranks);
}

/* A batch job's ranks often claim all of its limit, of which its script and the launcher hold a
 * little. They would wait for ever. */
static bool is_as_good_as_empty(const struct memory_bound *bound, int64_t room)
{
    int64_t total = bound->memory.total;
    return bound->kind == BOUND_CGROUP && total - room <= (16 << 20) + total / 128;
}

/* All holders stay if `stays` is NULL. */
static int64_t room_in(const struct ledger *ledger, const struct claim *claim,
                       const struct memory_bound *bound, room_filter *stays, int64_t time)
{
    int64_t room = bound->memory.available + use_in(claim, bound);
    bool is_alone = true;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->holdings.special, in_special) {
        if (holder == claim || !memory_counts_in(ledger, holder, bound))
            continue;
        bool leaves = stays && !stays(holder, claim, time);
        int64_t change = leaves ? use_in(holder, bound) : -unused(holder, bound);
        room += change * percent_in(holder, claim, bound) / 100;
        is_alone &= leaves;
    }
    return is_alone && is_as_good_as_empty(bound, room) ? bound->memory.total : room;
}

static int64_t kept_in(const struct ledger *ledger, const struct claim *claim,
                       const struct memory_bound *bound, int64_t now)
{
    int64_t kept = 0;
    const struct claim *ahead;
    TAILQ_FOREACH (ahead, &ledger->waiting, link) {
        if (ahead == claim || !ahead->first_of_user)
            break;
        if (bound->kind != BOUND_NODES && memory_counts_in(ledger, ahead, bound) &&
            kept_memory_for(ledger, ahead, claim, now))
            kept += unused(ahead, bound);
    }
    return kept;
}

struct memory_bound memory_tightest(const struct ledger *ledger, const struct claim *claim,
                                    int64_t now)
{
    struct memory_bound bounds[MAX_BOUNDS];
    size_t count = list_bounds(ledger, claim, bounds), least = 0;
    for (size_t i = 0; i < count; i++) {
        int64_t room =
            room_in(ledger, claim, &bounds[i], NULL, 0) - kept_in(ledger, claim, &bounds[i], now);
        bounds[i].room = MAX(room, 0);
        least = bounds[i].room < bounds[least].room ? i : least;
    }
    return bounds[least];
}

bool memory_fits(const struct ledger *ledger, const struct claim *claim, int64_t now)
{
    return !claim->request.memory ||
           pin_request_memory(&claim->request) <= memory_tightest(ledger, claim, now).room;
}

bool memory_would_fit(const struct ledger *ledger, const struct claim *waiter, room_filter *stays,
                      int64_t time)
{
    struct memory_bound bounds[MAX_BOUNDS];
    size_t count = waiter->request.memory ? list_bounds(ledger, waiter, bounds) : 0;
    for (size_t i = 0; i < count; i++) {
        if (room_in(ledger, waiter, &bounds[i], stays, time) < pin_request_memory(&waiter->request))
            return false;
    }
    return true;
}

bool memory_is_stuck_behind(const struct claim *claim, const struct claim *ahead)
{
    const struct pin_request *own = &claim->request, *other = &ahead->request;
    if (!other->memory)
        return true;
    for (size_t i = 0; i < ahead->memory.nlimits; i++) {
        if (!is_under_limit(claim, ahead->memory.limits[i].cgroup))
            return false;
    }
    return pin_request_memory(own) >= pin_request_memory(other) &&
           claim->memory.floating_parent == ahead->memory.floating_parent &&
           (!other->allowed_mems ||
            (own->allowed_mems && hwloc_bitmap_isequal(own->allowed_mems, other->allowed_mems)));
}
