#include "libpin/place/place.h"

#include "libpin/place/memory.h"
#include "libpin/place/strategies.h"

static const struct pin_occupancy vacant;

/* What is worked out on the way to one placement. */
struct problem {
    const struct pin_request *request;
    const struct pin_occupancy *occupancy;
    struct pin_view view;
    struct pin_rules rules;
    struct pin_free_gpus gpus;
    bool needs_domains;   /* and not only to know that they exist */
    hwloc_bitmap_t named; /* the cores of the ranks whose CPUs were named */
};

static void problem_clear(struct problem *problem)
{
    pin_view_clear(&problem->view);
    pin_rules_clear(&problem->rules);
    hwloc_bitmap_free(problem->named);
}

static size_t cores_needed(const struct problem *problem, const struct pin_placement *placement)
{
    const struct pin_topo *topo = problem->view.topo;
    if (placement->crowded)
        return pin_count_objects(topo, PIN_LEVEL_CORE, placement->cpus);
    return pin_count_objects(topo, PIN_LEVEL_CORE, problem->named) +
           pin_rules_cores(&problem->rules, problem->view.usable);
}

static int refuse_taken(const struct problem *problem, const struct pin_placement *placement,
                        struct pin_error *err)
{
    const struct pin_view *view = &problem->view;
    hwloc_const_bitmap_t taken = problem->occupancy->taken;
    if (!taken || !hwloc_bitmap_intersects(placement->cpus, taken))
        return 0;
    PIN_FOREACH (cpu, problem->named) {
        if (hwloc_bitmap_isset(taken, (unsigned)cpu))
            return pin_fail(err, PIN_FULL, "the job needs the core of CPU %d, which is taken", cpu);
    }
    size_t nfree = 0, needed = cores_needed(problem, placement);
    for (size_t c = 0; c < view->topo->ncores; c++)
        nfree +=
            pin_count_threads(view->topo, c, view->usable) && !pin_view_is_taken(view, c, taken);
    return pin_fail(err, PIN_FULL, "the job needs %zu core%s and this node has %zu free%s", needed,
                    PIN_PLURAL(needed), nfree, nfree < needed ? "" : ", but not those it can use");
}

static int claim_domains(const struct pin_view *view, struct pin_placement *placement)
{
    for (size_t r = 0; r < placement->nranks; r++) {
        if (pin_view_widen(view, placement->domains[r].cpus, placement->cpus) < 0)
            return -1;
    }
    return 0;
}

/* As pin_place_free(), on NUMA nodes that have the ranks' memory if that is possible. */
static int place_near_memory(const struct problem *problem, struct pin_placement *placement)
{
    const struct pin_view *view = &problem->view;
    const struct pin_rules *rules = &problem->rules;
    struct pin_occupancy narrowed = *problem->occupancy;
    int fits = 0;
    if (narrowed.memory && problem->request->memory) {
        hwloc_bitmap_t taken = hwloc_bitmap_dup(problem->named);
        bool failed = !taken || (narrowed.taken && pin_set_add(taken, narrowed.taken) < 0) ||
                      pin_withhold_cores(view, rules, problem->request, &narrowed, taken) < 0;
        narrowed.taken = taken;
        fits = failed ? -1 : pin_place_free(view, rules, &narrowed, &problem->gpus, placement);
        hwloc_bitmap_free(taken);
    }
    return fits ?: pin_place_free(view, rules, problem->occupancy, &problem->gpus, placement);
}

static bool surely_fits_vacant_node(const struct problem *problem)
{
    const struct pin_rule *rule = problem->rules.items;
    return problem->rules.count == 1 && hwloc_bitmap_iszero(problem->named) &&
           (rule->by_thread ? rule->pool_threads : rule->pool_cores) / rule->width >= rule->nranks;
}

/* A job that does not fit the free cores is placed as if none were taken. That tells one that has
 * to wait, which then lies on taken cores, from one that is too large for the node. */
static int place_pinned(struct problem *problem, struct pin_placement *placement,
                        struct pin_error *err)
{
    const struct pin_view *view = &problem->view;
    const struct pin_rules *rules = &problem->rules;
    if (pin_place_named(view, problem->request, placement, err) < 0)
        return -1;
    problem->named = hwloc_bitmap_dup(placement->cpus);
    if (!problem->named)
        return pin_fail_memory(err);
    pin_rules_shrink(&problem->rules, view->topo, problem->named, placement);
    if (!problem->needs_domains && surely_fits_vacant_node(problem))
        return 0;

    int fits = place_near_memory(problem, placement);
    if (fits == 0 && problem->occupancy != &vacant)
        fits = pin_place_free(view, rules, &vacant, &problem->gpus, placement);
    if (fits == 0 &&
        pin_place_oversubscribed(view, rules, problem->request->crowding, placement, err) < 0)
        return -1;
    if (fits < 0 || (fits > 0 && claim_domains(view, placement) < 0))
        return pin_fail_memory(err);
    return refuse_taken(problem, placement, err);
}

static int find_mems(const struct pin_view *view, struct pin_domain *domain)
{
    const struct pin_topo *topo = view->topo;
    size_t previous = SIZE_MAX;
    hwloc_bitmap_zero(domain->mems);
    PIN_FOREACH (cpu, domain->cpus) {
        size_t numa = topo->cores[pin_topo_core_of(topo, cpu)].span[PIN_LEVEL_NUMA].first;
        if (numa != previous && pin_topo_add_near_mems(topo, numa, view->mems, domain->mems) < 0)
            return -1;
        previous = numa;
    }
    return 0;
}

static int place_memory(const struct pin_view *view, struct pin_placement *placement,
                        struct pin_error *err)
{
    for (size_t r = 0; r < placement->nranks; r++) {
        struct pin_domain *domain = &placement->domains[r];
        bool repeats = r > 0 && hwloc_bitmap_isequal(domain->cpus, domain[-1].cpus);
        int result =
            repeats ? hwloc_bitmap_copy(domain->mems, domain[-1].mems) : find_mems(view, domain);
        if (result < 0)
            return pin_fail_memory(err);
    }
    return 0;
}

/* A rank whose memory had to be spread over other nodes keeps them, while it stays among them. */
static int renew_claimed_memory(const struct pin_view *view, struct pin_placement *placement,
                                struct pin_error *err)
{
    struct pin_domain near = {.mems = hwloc_bitmap_alloc()};
    int result = near.mems ? 0 : -1;
    for (size_t r = 0; result == 0 && r < placement->nranks; r++) {
        struct pin_domain *domain = &placement->domains[r];
        near.cpus = domain->cpus;
        result = find_mems(view, &near);
        if (result == 0 && !hwloc_bitmap_isincluded(near.mems, domain->mems))
            result = hwloc_bitmap_copy(domain->mems, near.mems);
    }
    hwloc_bitmap_free(near.mems);
    return result < 0 ? pin_fail_memory(err) : 0;
}

int pin_place_memory(const struct pin_topo *topo, const struct pin_request *request,
                     struct pin_placement *placement, struct pin_error *err)
{
    struct pin_view view;
    int result =
        pin_view_init(&view, topo, request, err)
            ?: (request->memory ? renew_claimed_memory : place_memory)(&view, placement, err);
    pin_view_clear(&view);
    return result;
}

/* The caller clears *problem and *placement, whatever the result. */
static int solve(struct problem *problem, const struct pin_topo *topo,
                 struct pin_placement *placement, struct pin_error *err)
{
    const struct pin_request *request = problem->request;
    const struct pin_occupancy *occupancy = problem->occupancy;
    *placement = (struct pin_placement){0};
    if (pin_request_check(request, err) < 0 ||
        pin_view_init(&problem->view, topo, request, err) < 0 ||
        pin_check_memory(&problem->view, request, err) < 0 ||
        pin_rules_init(&problem->rules, &problem->view, request, request->floating, err) < 0 ||
        pin_free_gpus_init(&problem->gpus, topo, request, occupancy->taken_gpus, err) < 0 ||
        pin_placement_init(placement, pin_request_nranks(request), err) < 0)
        return -1;
    if (!request->floating)
        return place_pinned(problem, placement, err);
    return pin_place_floating(&problem->view, &problem->rules, occupancy, request->crowding,
                              placement, err);
}

int pin_place(const struct pin_topo *topo, const struct pin_occupancy *occupancy,
              const struct pin_request *request, struct pin_placement *placement,
              struct pin_error *err)
{
    struct problem problem = {
        .request = request, .occupancy = occupancy ? occupancy : &vacant, .needs_domains = true};
    const struct pin_free_memory *memory = problem.occupancy->memory;
    bool failed = solve(&problem, topo, placement, err) < 0 ||
                  pin_place_gpus(&problem.gpus, topo, request, placement, err) < 0 ||
                  pin_place_ports(topo, request, placement, err) < 0 ||
                  place_memory(&problem.view, placement, err) < 0 ||
                  (memory && pin_spill_memory(&problem.view, request, memory, placement, err) < 0);
    problem_clear(&problem);
    if (failed)
        pin_placement_clear(placement);
    if (request->crowding == PIN_CROWDING_ALLOW)
        placement->warning[0] = '\0';
    return failed ? -1 : 0;
}

static int find_demand(const struct problem *problem, const struct pin_placement *placement,
                       struct pin_demand *demand, struct pin_error *err)
{
    demand->cpus = hwloc_bitmap_dup(placement->cpus);
    if (!demand->cpus)
        return pin_fail_memory(err);
    if (problem->request->floating)
        return 0;
    for (size_t i = 0; i < problem->rules.count; i++) {
        if (pin_view_widen(&problem->view, problem->rules.items[i].pool, demand->cpus) < 0)
            return pin_fail_memory(err);
    }
    demand->ncores = cores_needed(problem, placement);
    return 0;
}

int pin_demand(const struct pin_topo *topo, const struct pin_request *request,
               struct pin_demand *demand, struct pin_error *err)
{
    struct problem problem = {.request = request, .occupancy = &vacant};
    struct pin_placement placement;
    *demand = (struct pin_demand){0};
    bool failed = solve(&problem, topo, &placement, err) < 0 ||
                  find_demand(&problem, &placement, demand, err) < 0;
    problem_clear(&problem);
    pin_placement_clear(&placement);
    if (failed) {
        hwloc_bitmap_free(demand->cpus);
        demand->cpus = NULL;
    }
    return failed ? -1 : 0;
}

int pin_shape(const struct pin_topo *topo, const struct pin_request *request,
              struct pin_shape *shape, struct pin_error *err)
{
    struct pin_view view;
    int result = pin_view_init(&view, topo, request, err);
    for (enum pin_level level = 0; result == 0 && level < PIN_LEVELS; level++)
        shape->count[level] = pin_count_objects(topo, level, view.usable);
    pin_view_clear(&view);
    return result;
}
