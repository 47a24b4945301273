/* Placing the ranks whose CPUs the user named. */
#include <stdlib.h>

#include "libpin/place/strategies.h"

static int fill_domain(const struct pin_view *view, const struct pin_named *named,
                       enum pin_unit unit, struct pin_domain *domain, struct pin_error *err)
{
    const struct pin_topo *topo = view->topo;
    if (pin_view_resolve(view, named, unit, domain->cpus, err) < 0)
        return -1;
    /* A core may have lost its other threads to the exclusion, and a whole package some cores. */
    bool whole_package = !named->numbers && hwloc_bitmap_intersects(domain->cpus, view->usable);
    PIN_FOREACH (cpu, domain->cpus) {
        if (hwloc_bitmap_isset(view->usable, (unsigned)cpu) || whole_package)
            continue;
        if (named->numbering == PIN_NUMBERING_OS || unit == PIN_UNIT_THREAD ||
            !pin_count_threads(topo, (size_t)pin_topo_core_of(topo, cpu), view->usable))
            return pin_fail(err, PIN_INVALID,
                            "CPU %d is excluded; the allowed CPUs on this node are %s", cpu,
                            pin_set_text(view->usable).text);
    }
    if (pin_set_keep(domain->cpus, view->usable) < 0)
        return pin_fail_memory(err);
    domain->width = pin_count_objects(
        topo, unit == PIN_UNIT_THREAD ? PIN_LEVEL_THREAD : PIN_LEVEL_CORE, domain->cpus);
    return 0;
}

/* Ranks may overlap, as when each names its whole package, so long as they need not take turns. */
static int find_overload(const struct pin_topo *topo, const struct pin_placement *placement,
                         int *overloaded)
{
    double *load = calloc(topo->nthreads, sizeof *load);
    if (!load)
        return -1;
    *overloaded = -1;
    for (size_t r = 0; r < placement->nranks && *overloaded < 0; r++) {
        int ncpus = hwloc_bitmap_weight(placement->domains[r].cpus);
        PIN_FOREACH (cpu, placement->domains[r].cpus) {
            double *sum = &load[pin_topo_thread_of(topo, cpu)];
            *sum += 1.0 / ncpus;
            if (*sum > 1 + 1e-9)
                *overloaded = cpu;
        }
    }
    free(load);
    return 0;
}

/* `reused` is a group with fewer domains than ranks, or NULL. */
static int warn_or_refuse(const struct pin_topo *topo, const struct pin_group *reused,
                          enum pin_crowding crowding, struct pin_placement *placement,
                          struct pin_error *err)
{
    int cpu;
    if (find_overload(topo, placement, &cpu) < 0)
        return pin_fail_memory(err);
    placement->doubled = cpu >= 0;
    if (reused)
        pin_placement_warn(placement,
                           "the list of CPUs covers only %zu of %zu ranks on this node, so ranks "
                           "have to share them; lengthen it",
                           reused->nnamed, reused->nranks);
    else if (placement->doubled)
        pin_placement_warn(
            placement, "several ranks name CPU %d and have to share it; give each its own", cpu);
    if (crowding == PIN_CROWDING_REFUSE && *placement->warning)
        return pin_fail(err, PIN_INVALID, "%s", placement->warning);
    return 0;
}

int pin_place_named(const struct pin_view *view, const struct pin_request *request,
                    struct pin_placement *placement, struct pin_error *err)
{
    const struct pin_group *reused = NULL;
    for (size_t g = 0, rank = 0; g < request->ngroups; rank += request->groups[g++].nranks) {
        const struct pin_group *group = &request->groups[g];
        for (size_t i = 0; group->nnamed > 0 && i < group->nranks; i++) {
            struct pin_domain *domain = &placement->domains[rank + i];
            if (fill_domain(view, &group->named[i % group->nnamed], group->unit, domain, err) < 0)
                return -1;
            if (!hwloc_bitmap_isincluded(domain->cpus, placement->cpus) &&
                pin_view_widen(view, domain->cpus, placement->cpus) < 0)
                return pin_fail_memory(err);
            if (i >= group->nnamed)
                reused = group;
        }
    }
    return warn_or_refuse(view->topo, reused, request->crowding, placement, err);
}
