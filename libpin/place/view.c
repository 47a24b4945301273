#include "libpin/place/view.h"

size_t pin_count_threads(const struct pin_topo *topo, size_t core, hwloc_const_bitmap_t cpus)
{
    size_t count = 0;
    for (size_t t = topo->cores[core].first_thread; t < topo->cores[core].end_thread; t++)
        count += (size_t)hwloc_bitmap_isset(cpus, topo->threads[t].cpu);
    return count;
}

bool pin_view_is_taken(const struct pin_view *view, size_t core, hwloc_const_bitmap_t taken)
{
    const struct pin_topo *topo = view->topo;
    for (size_t t = topo->cores[core].first_thread; taken && t < topo->cores[core].end_thread;
         t++) {
        unsigned cpu = topo->threads[t].cpu;
        if (hwloc_bitmap_isset(taken, cpu) && hwloc_bitmap_isset(view->allowed, cpu))
            return true;
    }
    return false;
}

size_t pin_next_core(const struct pin_topo *topo, size_t core, hwloc_const_bitmap_t cpus)
{
    while (core < topo->ncores && pin_count_threads(topo, core, cpus) == 0)
        core++;
    return core;
}

int pin_keep_cores_of(const struct pin_topo *topo, hwloc_bitmap_t cpus, hwloc_const_bitmap_t among)
{
    PIN_FOREACH_CORE (c, topo, cpus) {
        if (pin_count_threads(topo, c, among) == 0 && pin_set_remove(cpus, topo->cores[c].cpus) < 0)
            return -1;
    }
    return 0;
}

size_t pin_count_objects(const struct pin_topo *topo, enum pin_level level,
                         hwloc_const_bitmap_t cpus)
{
    if (level == PIN_LEVEL_THREAD)
        return (size_t)hwloc_bitmap_weight(cpus);
    size_t count = 0;
    for (size_t c = 0; (c = pin_next_core(topo, c, cpus)) < topo->ncores; count++)
        c = topo->cores[c].span[level].end;
    return count;
}

int pin_view_widen(const struct pin_view *view, hwloc_const_bitmap_t cpus, hwloc_bitmap_t claim)
{
    const struct pin_topo *topo = view->topo;
    PIN_FOREACH (cpu, cpus) {
        int c = pin_topo_core_of(topo, cpu);
        if (c < 0)
            continue;
        for (size_t t = topo->cores[c].first_thread; t < topo->cores[c].end_thread; t++) {
            unsigned sibling = topo->threads[t].cpu;
            if (hwloc_bitmap_isset(view->allowed, sibling) && hwloc_bitmap_set(claim, sibling) < 0)
                return -1;
        }
    }
    return 0;
}

/* Excluding a CPU excludes its core, unless that would exclude every core. */
static int exclude(struct pin_view *view, hwloc_const_bitmap_t excluded)
{
    if (!excluded)
        return hwloc_bitmap_copy(view->usable, view->allowed);
    hwloc_bitmap_t cores = view->usable;
    if (pin_view_widen(view, excluded, cores) < 0)
        return -1;
    bool all = hwloc_bitmap_isequal(cores, view->allowed);
    return hwloc_bitmap_andnot(view->usable, view->allowed, all ? excluded : cores);
}

int pin_view_init(struct pin_view *view, const struct pin_topo *topo,
                  const struct pin_request *request, struct pin_error *err)
{
    *view = (struct pin_view){.topo = topo, .usable = hwloc_bitmap_alloc()};
    hwloc_const_bitmap_t allowed = request->allowed ? request->allowed : topo->cpus;
    hwloc_const_bitmap_t mems = request->allowed_mems;
    if (!mems || !hwloc_bitmap_intersects(mems, topo->mems))
        mems = topo->mems;
    view->allowed = hwloc_bitmap_dup(topo->cpus);
    view->mems = hwloc_bitmap_dup(topo->mems);
    if (!view->allowed || pin_set_keep(view->allowed, allowed) < 0)
        return pin_fail_memory(err);
    if (!view->mems || pin_set_keep(view->mems, mems) < 0)
        return pin_fail_memory(err);
    if (!view->usable || exclude(view, request->excluded) < 0)
        return pin_fail_memory(err);
    if (hwloc_bitmap_iszero(view->allowed))
        return pin_fail(err, PIN_INVALID, "none of this node's CPUs (%s) is allowed to the job",
                        pin_set_text(topo->cpus).text);
    if (hwloc_bitmap_iszero(view->usable))
        return pin_fail(err, PIN_INVALID,
                        "all the CPUs that the job is allowed (%s) are excluded; leave it a core",
                        pin_set_text(view->allowed).text);
    return 0;
}

void pin_view_clear(struct pin_view *view)
{
    hwloc_bitmap_free(view->allowed);
    hwloc_bitmap_free(view->usable);
    hwloc_bitmap_free(view->mems);
    *view = (struct pin_view){0};
}

static int resolve_cpus(const struct pin_view *view, hwloc_const_bitmap_t numbers,
                        hwloc_bitmap_t cpus, struct pin_error *err)
{
    PIN_FOREACH (cpu, numbers) {
        if (hwloc_bitmap_isset(view->allowed, (unsigned)cpu))
            continue;
        const char *why = "does not exist";
        if (hwloc_bitmap_isset(view->topo->cpus, (unsigned)cpu))
            why = "is outside the allowed set";
        else if (hwloc_bitmap_isset(view->topo->offline, (unsigned)cpu))
            why = "is offline or withheld";
        return pin_fail(err, PIN_INVALID, "CPU %d %s; the allowed CPUs on this node are %s", cpu,
                        why, pin_set_text(view->usable).text);
    }
    return pin_set_add(cpus, numbers) < 0 ? pin_fail_memory(err) : 0;
}

static int find_package(const struct pin_view *view, unsigned package, struct pin_span *span,
                        struct pin_error *err)
{
    const struct pin_topo *topo = view->topo;
    unsigned count = 0;
    for (size_t c = 0; (c = pin_next_core(topo, c, view->allowed)) < topo->ncores; c = span->end) {
        *span = topo->cores[c].span[PIN_LEVEL_PACKAGE];
        if (count++ == package)
            return 0;
    }
    return pin_fail(err, PIN_INVALID,
                    "there is no package %u; the allowed CPUs on this node are in packages 0 to %u",
                    package, count - 1);
}

/* NULL `numbers` stands for all in `span`. */
static int resolve_logical(const struct pin_view *view, struct pin_span span,
                           hwloc_const_bitmap_t numbers, bool by_thread, hwloc_bitmap_t cpus,
                           struct pin_error *err)
{
    const struct pin_topo *topo = view->topo;
    int index = -1, last = numbers ? hwloc_bitmap_last(numbers) : -1;
    size_t previous = SIZE_MAX;
    for (size_t t = topo->cores[span.first].first_thread; t < topo->cores[span.end - 1].end_thread;
         t++) {
        struct pin_thread thread = topo->threads[t];
        if (!hwloc_bitmap_isset(view->allowed, thread.cpu))
            continue;
        index += by_thread || thread.core != previous;
        previous = thread.core;
        if (numbers && index > last)
            break;
        if ((!numbers || hwloc_bitmap_isset(numbers, (unsigned)index)) &&
            hwloc_bitmap_set(cpus, thread.cpu) < 0)
            return pin_fail_memory(err);
    }
    if (index >= last)
        return 0;
    return pin_fail(err, PIN_INVALID, "there is no %s %d; the allowed ones %s are numbered 0 to %d",
                    by_thread ? "hardware thread" : "core", last,
                    span.end - span.first < topo->ncores ? "in that package" : "on this node",
                    index);
}

int pin_view_resolve(const struct pin_view *view, const struct pin_named *named, enum pin_unit unit,
                     hwloc_bitmap_t cpus, struct pin_error *err)
{
    bool in_package = named->numbering == PIN_NUMBERING_PACKAGE;
    if (named->numbers ? hwloc_bitmap_weight(named->numbers) <= 0 : !in_package)
        return pin_fail(err, PIN_INVALID, "a list of CPUs is empty; name at least one");
    if (named->numbering == PIN_NUMBERING_OS)
        return resolve_cpus(view, named->numbers, cpus, err);
    struct pin_span span = {0, view->topo->ncores};
    if (in_package && find_package(view, named->package, &span, err) < 0)
        return -1;
    return resolve_logical(view, span, named->numbers, unit == PIN_UNIT_THREAD, cpus, err);
}
