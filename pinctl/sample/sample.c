#include "pinctl/sample/sample.h"

#include <stdlib.h>

#include "libpin/sys/json.h"

int sample_init(struct sample *sample, const struct pin_topo *topo, struct pin_error *err)
{
    size_t ncpus = (size_t)hwloc_bitmap_last(topo->cpus) + 1;
    *sample = (struct sample){
        .topo = topo,
        .memlock = SAMPLE_UNLIMITED,
        .free_cpus = hwloc_bitmap_alloc(),
        .reserved = hwloc_bitmap_alloc(),
        .drained = hwloc_bitmap_alloc(),
        .nnuma = (size_t)hwloc_bitmap_last(topo->mems) + 1,
        .cpus = calloc(ncpus, sizeof *sample->cpus),
        .ncpus = ncpus,
    };
    if (!sample->free_cpus || !sample->reserved || !sample->drained || !sample->cpus)
        return pin_fail_memory(err);
    return 0;
}

void process_drop_busy(struct process *process)
{
    while (process->nbusy > 0)
        hwloc_bitmap_free(process->busy[--process->nbusy].mask);
}

static void process_clear(struct process *process)
{
    process_drop_busy(process);
    free(process->busy);
    free(process->memory);
    free(process->load.by_cpu);
    hwloc_bitmap_free(process->mask);
    hwloc_bitmap_free(process->cpuset);
    hwloc_bitmap_free(process->busy_cpus);
    hwloc_bitmap_free(process->escaped_to);
}

void sample_clear(struct sample *sample)
{
    for (size_t i = 0; i < sample->nprocesses; i++)
        process_clear(&sample->processes[i]);
    for (size_t i = 0; i < sample->njobs; i++) {
        hwloc_bitmap_free(sample->jobs[i].cpus);
        free(sample->jobs[i].ranks);
        free(sample->jobs[i].stopped_pids);
    }
    json_object_put(sample->status);
    json_object_put(sample->later_status);
    hwloc_bitmap_free(sample->free_cpus);
    hwloc_bitmap_free(sample->reserved);
    hwloc_bitmap_free(sample->drained);
    free(sample->jobs);
    free(sample->processes);
    free(sample->cpus);
    free(sample->quotas);
    free(sample->ports);
    *sample = (struct sample){0};
}

struct process *sample_add_process(struct sample *sample, pid_t pid)
{
    struct process *all = reallocarray(sample->processes, sample->nprocesses + 1, sizeof *all);
    if (!all)
        return NULL;
    sample->processes = all;
    struct process *process = &all[sample->nprocesses++];
    *process = (struct process){.pid = pid,
                                .cpuset = hwloc_bitmap_dup(sample->topo->cpus),
                                .mask = hwloc_bitmap_alloc(),
                                .busy_cpus = hwloc_bitmap_alloc(),
                                .escaped_to = hwloc_bitmap_alloc(),
                                .memlock = SAMPLE_UNLIMITED};
    return process->cpuset && process->mask && process->busy_cpus && process->escaped_to ? process
                                                                                         : NULL;
}

int process_add_busy(struct process *process, pid_t thread, hwloc_const_bitmap_t mask)
{
    struct busy_thread *all = reallocarray(process->busy, process->nbusy + 1, sizeof *all);
    if (!all)
        return -1;
    process->busy = all;
    all[process->nbusy] = (struct busy_thread){thread, hwloc_bitmap_dup(mask)};
    if (!all[process->nbusy++].mask)
        return -1;
    return pin_set_add(process->mask, mask) ?: pin_set_add(process->busy_cpus, mask);
}

int sample_occupy(struct sample *sample, hwloc_const_bitmap_t cpus)
{
    PIN_FOREACH (cpu, cpus) {
        int core = pin_topo_core_of(sample->topo, cpu);
        if (core >= 0 && pin_set_remove(sample->free_cpus, sample->topo->cores[core].cpus) < 0)
            return -1;
    }
    return 0;
}

bool process_is_rank(const struct process *process)
{
    return process->launcher.pid || process->job;
}

bool process_is_in_job(const struct process *process)
{
    return process_is_rank(process) || process->reservation;
}

bool processes_in_same_job(const struct process *a, const struct process *b)
{
    return a == b || (a->launcher.pid && a->launcher.pid == b->launcher.pid);
}

int process_main_numa(const struct sample *sample, const struct process *process)
{
    int main_numa = -1;
    for (size_t numa = 0; process->memory && numa < sample->nnuma; numa++) {
        if (process->memory[numa] > (main_numa < 0 ? 0 : process->memory[main_numa]))
            main_numa = (int)numa;
    }
    return main_numa;
}

bool sample_is_near(const struct sample *sample, hwloc_const_bitmap_t cpus, int numa)
{
    PIN_FOREACH (cpu, cpus) {
        int core = pin_topo_core_of(sample->topo, cpu);
        if (core >= 0 && (int)sample->topo->cores[core].numa == numa)
            return true;
    }
    return false;
}
