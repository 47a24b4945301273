#include "libpin/place/relocate.h"

#include "libpin/place/memory.h"
#include "libpin/place/pick.h"

/* The terms of a core's cost, the most important first. */
enum term { HOLDERS, AWAY_FROM_MEMORY, STRADDLE, SLOWNESS, NOISE, DISTANCE, TERMS };

static bool is_cheaper(const size_t cost[TERMS], const size_t other[TERMS])
{
    size_t term = 0;
    while (term < TERMS - 1 && cost[term] == other[term])
        term++;
    return cost[term] < other[term];
}

/* Whether a rank that takes the core has to bring its claim of memory along. */
static bool brings_memory(const struct pin_relocation *how, const struct pin_domain *domain,
                          size_t anchor, size_t core)
{
    const struct pin_core *cores = how->view->topo->cores;
    return how->memory && cores[core].numa != cores[anchor].numa &&
           !hwloc_bitmap_isset(domain->mems, cores[core].numa);
}

/* Returns topo->ncores if there is none. */
static size_t nearest_vacant(const struct pin_relocation *how, const struct pin_domain *domain,
                             size_t anchor, size_t nthreads)
{
    const struct pin_topo *topo = how->view->topo;
    size_t best = topo->ncores, costs[2][TERMS], *cost = costs[0], *least = costs[1];
    PIN_FOREACH_CORE (c, topo, how->vacant) {
        const struct pin_core *core = &topo->cores[c];
        struct pin_penalty penalty = how->penalties ? how->penalties[c] : (struct pin_penalty){0};
        cost[HOLDERS] = penalty.holders;
        cost[AWAY_FROM_MEMORY] =
            core->numa != topo->cores[anchor].numa || !hwloc_bitmap_isset(domain->mems, core->numa);
        cost[STRADDLE] = pin_straddle(topo, (struct pin_span){MIN(c, anchor), MAX(c, anchor) + 1});
        cost[SLOWNESS] = core->slowness;
        cost[NOISE] = penalty.noise;
        cost[DISTANCE] = MAX(c, anchor) - MIN(c, anchor);
        if ((how->near_only && core->numa != topo->cores[anchor].numa) ||
            (brings_memory(how, domain, anchor, c) &&
             pin_node_free(how->memory, core->numa) < how->rank_memory) ||
            pin_count_threads(topo, c, how->view->usable) < nthreads ||
            (best < topo->ncores && !is_cheaper(cost, least)))
            continue;
        best = c;
        size_t *spare = least;
        least = cost;
        cost = spare;
    }
    return best;
}

/* Carries the part of `cpus` that is on one core over to another, within `among`. */
static int map_core(hwloc_bitmap_t cpus, const struct pin_topo *topo, size_t from, size_t to,
                    hwloc_const_bitmap_t among)
{
    if (!hwloc_bitmap_intersects(cpus, topo->cores[from].cpus))
        return 0;
    hwloc_bitmap_t old = hwloc_bitmap_alloc(), new = hwloc_bitmap_alloc();
    bool failed = !old || !new || hwloc_bitmap_and(old, topo->cores[from].cpus, among) < 0 ||
                  hwloc_bitmap_and(new, topo->cores[to].cpus, among) < 0 ||
                  pin_set_map(cpus, old, new) < 0;
    hwloc_bitmap_free(old);
    hwloc_bitmap_free(new);
    return failed ? -1 : 0;
}

static size_t core_to_stay_near(const struct pin_topo *topo, const struct pin_domain *domain,
                                hwloc_const_bitmap_t leaving, size_t otherwise)
{
    PIN_FOREACH_CORE (c, topo, domain->cpus) {
        if (!hwloc_bitmap_intersects(topo->cores[c].cpus, leaving))
            return c;
    }
    return otherwise;
}

int pin_relocate_core(const struct pin_relocation *how, size_t rank, size_t core,
                      hwloc_const_bitmap_t leaving)
{
    const struct pin_view *view = how->view;
    const struct pin_topo *topo = view->topo;
    struct pin_placement *placement = how->placement;
    const struct pin_domain *domain = &placement->domains[rank];
    size_t anchor = core_to_stay_near(topo, domain, leaving, core);
    size_t target =
        nearest_vacant(how, domain, anchor,
                       how->keeps_threads ? pin_count_threads(topo, core, placement->cpus) : 1);
    if (target == topo->ncores)
        return 0;
    if (brings_memory(how, domain, anchor, target))
        how->memory->bytes[topo->cores[target].numa] -= how->rank_memory;
    for (size_t r = 0; r < placement->nranks; r++) {
        if (map_core(placement->domains[r].cpus, topo, core, target, view->usable) < 0)
            return -1;
    }
    bool failed = map_core(placement->cpus, topo, core, target, view->allowed) < 0 ||
                  pin_set_remove(how->vacant, topo->cores[target].cpus) < 0;
    return failed ? -1 : 1;
}

int pin_relocate_widen(const struct pin_relocation *how, size_t rank)
{
    const struct pin_view *view = how->view;
    const struct pin_topo *topo = view->topo;
    struct pin_domain *domain = &how->placement->domains[rank];
    size_t target = nearest_vacant(how, domain, pin_next_core(topo, 0, domain->cpus), 1);
    if (target == topo->ncores)
        return 0;
    hwloc_const_bitmap_t cpus = topo->cores[target].cpus;
    domain->width++;
    bool failed = pin_set_add(domain->cpus, cpus) < 0 ||
                  pin_set_keep(domain->cpus, view->usable) < 0 ||
                  pin_view_widen(view, cpus, how->placement->cpus) < 0 ||
                  pin_set_remove(how->vacant, cpus) < 0;
    return failed ? -1 : 1;
}
