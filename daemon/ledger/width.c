#include "daemon/ledger/width.h"

#include "libpin/place/view.h"

int width_start(struct claim *claim, struct pin_error *err)
{
    const struct pin_group *group = claim->request.groups;
    for (size_t i = 0, in_group = 0; i < claim->nranks; i++, in_group++) {
        for (; in_group == group->nranks; group++)
            in_group = 0;
        claim->ranks[i].group = group;
        if (!claim->granted || claim->ranks[i].start_width == 0)
            claim->ranks[i].start_width = claim->placement.domains[i].width;
    }
    if (claim->granted && claim->home)
        return 0;
    hwloc_bitmap_free(claim->home);
    claim->home = hwloc_bitmap_dup(claim->placement.cpus);
    return claim->home ? 0 : pin_fail_memory(err);
}

bool width_read_use(struct claim *claim, json_object *message)
{
    bool changed = false;
    for (size_t i = 0; i < MIN(claim->nranks, pin_get_length(message, "threads", NULL)); i++) {
        struct claim_rank *rank = &claim->ranks[i];
        int64_t threads = json_object_get_int64(pin_get_item(message, "threads", i));
        size_t use = (size_t)MAX(MIN(threads, PIN_MAX_CPUS), 1);
        bool binds = json_object_get_boolean(pin_get_item(message, "binds", i));
        changed |= use != rank->use || binds != rank->binds;
        rank->use = use;
        rank->binds = binds;
        changed |= claim->awaits_report;
        claim->awaits_report = false;
    }
    return changed;
}

static void note_child(struct claim *claim, const struct claim *child)
{
    hwloc_const_bitmap_t cpus = child->granted ? child->placement.cpus : child->request.allowed;
    for (size_t i = 0; child->parent == claim && i < claim->nranks; i++) {
        hwloc_const_bitmap_t own = claim->placement.domains[i].cpus;
        claim->ranks[i].has_children |= !cpus || hwloc_bitmap_intersects(own, cpus);
    }
}

void width_note_children(struct ledger *ledger, struct claim *claim)
{
    if (!claim || !claim->request.movable)
        return;
    holdings_single_out(&ledger->holdings, claim);
    for (size_t i = 0; i < claim->nranks; i++)
        claim->ranks[i].has_children = false;
    const struct claim *child;
    TAILQ_FOREACH (child, &ledger->granted, link)
        note_child(claim, child);
    TAILQ_FOREACH (child, &ledger->waiting, link)
        note_child(claim, child);
}

void width_limit_guesses(struct claim *claim, size_t ncores)
{
    struct pin_request *request = &claim->request;
    size_t asked = 0, guessing = 0;
    for (const struct pin_group *it = request->groups; it < request->groups + request->ngroups;
         it++) {
        asked += it->width_is_guess ? 0 : it->nranks * MAX(it->width, 1);
        guessing += it->width_is_guess ? it->nranks : 0;
    }
    for (struct pin_group *it = request->groups; it < request->groups + request->ngroups; it++) {
        if (it->width_is_guess && guessing > 0)
            it->width = MIN(it->width, MAX((ncores - MIN(asked, ncores)) / guessing, 1));
    }
}

static bool follows_use(const struct claim *claim, size_t rank)
{
    return pin_request_follows_use(&claim->request, claim->ranks[rank].group) &&
           !claim->placement.crowded;
}

size_t width_guaranteed(const struct claim *claim, size_t rank)
{
    const struct claim_rank *own = &claim->ranks[rank];
    return claim->request.divides && own->group->width == 0 ? 1 : own->start_width;
}

/* Threads that fit the hardware threads which it started with are no reason to grow. */
static size_t wanted(const struct claim *claim, size_t rank)
{
    const struct claim_rank *own = &claim->ranks[rank];
    const struct pin_domain *domain = &claim->placement.domains[rank];
    size_t use = own->use ?: claim->request.doubts_guess ? 1 : own->start_width;
    size_t threads_a_core = (size_t)hwloc_bitmap_weight(domain->cpus) / MAX(domain->width, 1);
    return use > own->start_width * threads_a_core ? use : MIN(use, own->start_width);
}

size_t width_at(const struct claim *claim, size_t rank, size_t level)
{
    const struct claim_rank *own = &claim->ranks[rank];
    size_t width = claim->placement.domains[rank].width;
    if (!follows_use(claim, rank) || claim->awaits_report)
        return width;
    if (own->binds)
        return MIN(width, MAX(own->start_width, level));
    size_t guaranteed = width_guaranteed(claim, rank);
    if (level == WIDTH_GUARANTEED)
        return guaranteed;
    if (own->has_children) /* they divide its cores, and their threads are their own affair */
        return MAX(width, MIN(wanted(claim, rank), guaranteed));
    return MAX(MIN(wanted(claim, rank), MAX(guaranteed, level)), 1);
}

bool width_is_settled(const struct claim *claim)
{
    for (size_t i = 0; claim->request.movable && i < claim->nranks; i++) {
        size_t width = claim->placement.domains[i].width;
        if (width_at(claim, i, 1) != width || width_at(claim, i, WIDTH_ANY) != width ||
            width_at(claim, i, WIDTH_GUARANTEED) > width)
            return false;
    }
    return true;
}

size_t width_deficit(const struct claim *claim, size_t level)
{
    size_t deficit = 0;
    for (size_t i = 0; claim->request.movable && i < claim->nranks; i++) {
        size_t width = claim->placement.domains[i].width;
        deficit += MAX(width_at(claim, i, level), width) - width;
    }
    return deficit;
}

int width_add_surplus(hwloc_bitmap_t cpus, const struct pin_topo *topo, const struct claim *claim,
                      size_t rank, size_t width)
{
    const struct pin_domain *domain = &claim->placement.domains[rank];
    size_t nkept = 0;
    for (int at_home = 1; width < domain->width && at_home >= 0; at_home--) {
        PIN_FOREACH_CORE (c, topo, domain->cpus) {
            hwloc_const_bitmap_t core = topo->cores[c].cpus;
            if (hwloc_bitmap_intersects(core, claim->home) == at_home && nkept++ >= width &&
                pin_set_add(cpus, core) < 0)
                return -1;
        }
    }
    return 0;
}

static size_t firm_width(const struct claim *claim, size_t rank, size_t level)
{
    size_t firm = MAX(width_guaranteed(claim, rank), width_at(claim, rank, level));
    return MIN(firm, claim->placement.domains[rank].width);
}

size_t width_count_spare_above(const struct claim *claim, size_t level)
{
    size_t count = 0;
    for (size_t i = 0; claim->request.movable && i < claim->nranks; i++)
        count += claim->placement.domains[i].width - firm_width(claim, i, level);
    return count;
}

size_t width_count_spare(const struct claim *claim)
{
    return width_count_spare_above(claim, 1);
}

int width_add_spare(hwloc_bitmap_t cpus, const struct pin_topo *topo, const struct claim *claim)
{
    for (size_t i = 0; claim->request.movable && i < claim->nranks; i++) {
        if (width_add_surplus(cpus, topo, claim, i, firm_width(claim, i, 1)) < 0)
            return -1;
    }
    return 0;
}
