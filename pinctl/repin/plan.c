#include "pinctl/repin/plan.h"

#include <stdlib.h>

#include "libpin/place/place.h"
#include "libpin/place/view.h"
#include "pinctl/sample/stacks.h"

enum { NOISE_STEP_PERCENT = 10 };

/* Ranks that were bound to a whole socket each own a part of it. */
static size_t share_of_mask(const struct sample *sample, const struct process *process)
{
    size_t sharers = 0;
    for (size_t i = 0; i < sample->nprocesses; i++) {
        const struct process *other = &sample->processes[i];
        sharers += processes_in_same_job(other, process) &&
                   hwloc_bitmap_isequal(other->busy_cpus, process->busy_cpus);
    }
    return pin_topo_count_cores(sample->topo, process->busy_cpus) / MAX(sharers, 1);
}

/* Unpinned load takes no core, but an idle one is better. The caller frees the result. */
static struct pin_penalty *penalize_load(const struct sample *sample)
{
    const struct pin_topo *topo = sample->topo;
    struct pin_penalty *penalties = calloc(topo->ncores, sizeof *penalties);
    for (size_t i = 0; penalties && i < topo->nthreads; i++) {
        const struct pin_cputime *percent = &sample->cpus[topo->threads[i].cpu].percent;
        int64_t load = percent->user + percent->system + percent->interrupt;
        penalties[topo->threads[i].core].noise += (unsigned)(load / NOISE_STEP_PERCENT);
    }
    return penalties;
}

/* Does nothing if `to` has been chosen, or `room` is too small. */
static int try_within(const struct sample *sample, hwloc_bitmap_t room, size_t width,
                      hwloc_bitmap_t to, struct pin_error *err)
{
    if (!hwloc_bitmap_iszero(to) || pin_topo_count_cores(sample->topo, room) < width)
        return 0;
    struct pin_group group = {.nranks = 1, .width = width, .order = PIN_ORDER_PACKED};
    struct pin_request request = {.groups = &group, .ngroups = 1, .allowed = room};
    struct pin_penalty *penalties = penalize_load(sample);
    if (!penalties)
        return pin_fail_memory(err);
    struct pin_placement placement = {0};
    int result = pin_place(sample->topo, &(struct pin_occupancy){.penalties = penalties}, &request,
                           &placement, err);
    if (result == 0 && hwloc_bitmap_copy(to, placement.domains->cpus) < 0)
        result = pin_fail_memory(err);
    pin_placement_clear(&placement);
    free(penalties);
    return result;
}

/* Memory that cannot be seen is likely to be where the process has been running. */
static int find_near(const struct sample *sample, const struct process *process,
                     hwloc_const_bitmap_t room, hwloc_bitmap_t near)
{
    int main_numa = process_main_numa(sample, process);
    for (size_t i = 0; i < sample->topo->ncores; i++) {
        const struct pin_core *core = &sample->topo->cores[i];
        bool is_near = main_numa >= 0 ? (int)core->numa == main_numa
                                      : sample_is_near(sample, process->busy_cpus, (int)core->numa);
        if (is_near && pin_set_add(near, core->cpus) < 0)
            return -1;
    }
    return pin_set_keep(near, room);
}

int plan_choose(const struct sample *sample, const struct process *process,
                hwloc_const_bitmap_t stack, hwloc_bitmap_t to, struct pin_error *err)
{
    size_t least = MIN(process->nbusy, pin_topo_count_cores(sample->topo, process->busy_cpus));
    size_t widths[] = {MAX(share_of_mask(sample, process), least), least};
    hwloc_bitmap_t room = hwloc_bitmap_alloc(), near = hwloc_bitmap_alloc();
    int result = 0;
    if (!room || !near || stack_room(stack, sample, process, room) < 0 ||
        find_near(sample, process, room, near) < 0)
        result = pin_fail_memory(err);
    hwloc_bitmap_zero(to);
    for (size_t i = 0; result == 0 && i < PIN_COUNT(widths); i++) {
        if (try_within(sample, near, widths[i], to, err) < 0 ||
            try_within(sample, room, widths[i], to, err) < 0)
            result = -1;
    }
    /* A stray leaves the other job's CPUs even if those of its own are all busy. */
    if (result == 0 && process->intrudes_on && hwloc_bitmap_iszero(to) &&
        hwloc_bitmap_and(to, process->reservation->cpus, process->cpuset) < 0)
        result = pin_fail_memory(err);
    hwloc_bitmap_free(room);
    hwloc_bitmap_free(near);
    return result;
}

int plan_translate(const struct sample *sample, const struct process *process,
                   hwloc_const_bitmap_t to, hwloc_bitmap_t mask)
{
    const struct pin_topo *topo = sample->topo;
    hwloc_const_bitmap_t from = process->busy_cpus;
    if (!hwloc_bitmap_isincluded(mask, from) || hwloc_bitmap_iszero(mask) ||
        pin_topo_count_cores(topo, from) != pin_topo_count_cores(topo, to))
        return hwloc_bitmap_copy(mask, to);
    hwloc_bitmap_t cores = hwloc_bitmap_alloc();
    int result = cores ? 0 : -1;
    size_t target = 0;
    for (size_t source = 0;
         result == 0 && (source = pin_next_core(topo, source, from)) < topo->ncores;
         source++, target++) {
        target = pin_next_core(topo, target, to);
        if (hwloc_bitmap_intersects(topo->cores[source].cpus, mask))
            result = pin_set_add(cores, topo->cores[target].cpus);
    }
    if (result == 0)
        result = hwloc_bitmap_and(mask, cores, to);
    hwloc_bitmap_free(cores);
    return result;
}

int plan_apply(struct sample *sample, struct process *process, hwloc_const_bitmap_t to)
{
    for (size_t i = 0; i < process->nbusy; i++) {
        if (plan_translate(sample, process, to, process->busy[i].mask) < 0)
            return -1;
    }
    return hwloc_bitmap_copy(process->busy_cpus, to) < 0 ? -1 : sample_occupy(sample, to);
}
