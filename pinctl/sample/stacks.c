#include "pinctl/sample/stacks.h"

#include <stdlib.h>

size_t stack_threads(hwloc_const_bitmap_t stack, const struct process *process)
{
    size_t count = 0;
    for (size_t i = 0; i < process->nbusy; i++)
        count += hwloc_bitmap_isincluded(process->busy[i].mask, stack) != 0;
    return count;
}

/* The threads of processes[first]'s job, or 0 if an earlier process has counted them. */
static size_t threads_of_job(hwloc_const_bitmap_t cpus, const struct sample *sample, size_t first)
{
    size_t count = 0;
    for (size_t i = 0; i < sample->nprocesses; i++) {
        if (processes_in_same_job(&sample->processes[i], &sample->processes[first]))
            count += stack_threads(cpus, &sample->processes[i]);
        if (count > 0 && i < first)
            return 0;
    }
    return count;
}

/* A job may fill its cores' hardware threads, but two jobs on one core are in each other's way. */
static bool is_overloaded(hwloc_const_bitmap_t cpus, const struct sample *sample)
{
    size_t ncpus = (size_t)hwloc_bitmap_weight(cpus);
    size_t ncores = pin_topo_count_cores(sample->topo, cpus), needed = 0;
    for (size_t i = 0; i < sample->nprocesses && needed <= ncores; i++) {
        if (stack_threads(cpus, &sample->processes[i]) == 0)
            continue;
        size_t nthreads = threads_of_job(cpus, sample, i);
        needed += nthreads <= ncpus ? MIN(nthreads, ncores) : nthreads;
    }
    return needed > ncores;
}

/* Keeps the sets distinct. */
static int add(struct stacks *stacks, hwloc_const_bitmap_t cpus)
{
    for (size_t i = 0; i < stacks->count; i++) {
        if (hwloc_bitmap_isequal(stacks->sets[i], cpus))
            return 0;
    }
    hwloc_bitmap_t *sets = reallocarray(stacks->sets, stacks->count + 1, sizeof *sets);
    if (!sets)
        return -1;
    stacks->sets = sets;
    sets[stacks->count] = hwloc_bitmap_dup(cpus);
    return sets[stacks->count++] ? 0 : -1;
}

/* Masks that overlap in part can be too small together, though each alone is not. */
static int add_union_around(struct stacks *stacks, size_t nmasks, size_t seed)
{
    hwloc_bitmap_t all = hwloc_bitmap_dup(stacks->sets[seed]);
    int result = all ? 0 : -1;
    for (size_t i = 0; result == 0 && i < nmasks; i++) {
        if (hwloc_bitmap_intersects(all, stacks->sets[i]))
            result = pin_set_add(all, stacks->sets[i]);
    }
    if (result == 0)
        result = add(stacks, all);
    hwloc_bitmap_free(all);
    return result;
}

static int add_candidates(struct stacks *stacks, const struct sample *sample)
{
    for (size_t i = 0; i < sample->nprocesses; i++) {
        for (size_t t = 0; t < sample->processes[i].nbusy; t++) {
            if (add(stacks, sample->processes[i].busy[t].mask) < 0)
                return -1;
        }
    }
    for (size_t nmasks = stacks->count, seed = 0; seed < nmasks; seed++) {
        if (add_union_around(stacks, nmasks, seed) < 0)
            return -1;
    }
    return 0;
}

static int by_width(const void *left, const void *right)
{
    hwloc_const_bitmap_t a = *(const hwloc_bitmap_t *)left, b = *(const hwloc_bitmap_t *)right;
    int difference = hwloc_bitmap_weight(a) - hwloc_bitmap_weight(b);
    return difference ? difference : hwloc_bitmap_compare(a, b);
}

int stacks_find(struct stacks *stacks, const struct sample *sample, struct pin_error *err)
{
    *stacks = (struct stacks){0};
    if (add_candidates(stacks, sample) < 0)
        return pin_fail_memory(err);
    size_t kept = 0;
    for (size_t i = 0; i < stacks->count; i++) {
        if (is_overloaded(stacks->sets[i], sample))
            stacks->sets[kept++] = stacks->sets[i];
        else
            hwloc_bitmap_free(stacks->sets[i]);
    }
    stacks->count = kept;
    if (kept > 0)
        qsort(stacks->sets, kept, sizeof *stacks->sets, by_width);
    return 0;
}

void stacks_clear(struct stacks *stacks)
{
    for (size_t i = 0; i < stacks->count; i++)
        hwloc_bitmap_free(stacks->sets[i]);
    free(stacks->sets);
    *stacks = (struct stacks){0};
}

static bool is_alone(hwloc_const_bitmap_t stack, const struct sample *sample,
                     const struct process *process)
{
    for (size_t i = 0; i < sample->nprocesses; i++) {
        if (&sample->processes[i] != process && stack_threads(stack, &sample->processes[i]) > 0)
            return false;
    }
    return true;
}

hwloc_const_bitmap_t stacks_holding(const struct stacks *stacks, const struct sample *sample,
                                    const struct process *process, bool alone)
{
    for (size_t i = 0; i < stacks->count; i++) {
        hwloc_const_bitmap_t stack = stacks->sets[i];
        if (stack_threads(stack, process) > 0 && is_alone(stack, sample, process) == alone &&
            is_overloaded(stack, sample))
            return stack;
    }
    return NULL;
}

int stack_room(hwloc_const_bitmap_t stack, const struct sample *sample,
               const struct process *process, hwloc_bitmap_t room)
{
    if (hwloc_bitmap_and(room, sample->free_cpus, process->cpuset) < 0 ||
        pin_set_remove(room, stack) < 0)
        return -1;
    return process->reservation ? pin_set_keep(room, process->reservation->cpus)
                                : pin_set_remove(room, sample->reserved);
}
