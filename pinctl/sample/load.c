/* Who used the CPUs, and which of them are unpinned load. */
#include <stdlib.h>

#include "pinctl/sample/sources.h"
#include "pinctl/sample/unpinned.h"

enum { NOTABLE_PERCENT = 5 };

static int note_process(struct sample *sample, struct process *process,
                        const struct pin_cpuuse *use, struct pin_error *err)
{
    const struct pin_cpuuse_process *user = pin_cpuuse_find(use, process->pid);
    struct cpu_use *load = &process->load;
    int is_unpinned = process->job ? 0 : unpinned_is_load(use, process->pid, sample->status);
    *load = (struct cpu_use){.percent = pin_cpuuse_percent(use, user->own + user->children),
                             .by_children = user->children > user->own,
                             .steady = user->was_runnable,
                             .unpinned = is_unpinned > 0,
                             .by_cpu = calloc(sample->ncpus, sizeof *load->by_cpu)};
    if (is_unpinned < 0 || !load->by_cpu)
        return pin_fail_memory(err);
    if (pin_cpuuse_locate(user, load->by_cpu, sample->ncpus, err) < 0)
        return -1;
    for (size_t cpu = 0; cpu < sample->ncpus; cpu++) {
        load->by_cpu[cpu] = pin_cpuuse_percent(use, load->by_cpu[cpu]);
        sample->cpus[cpu].seen += load->by_cpu[cpu];
    }
    return 0;
}

int load_add(struct sample *sample, const struct pin_procscan *scan, const struct pin_cpuuse *use,
             struct pin_error *err)
{
    for (size_t i = 0; i < use->nprocesses; i++) {
        const struct pin_process *scanned = pin_procscan_find(scan, use->processes[i].pid);
        if (!scanned || !unpinned_is_busy(use, &use->processes[i], NOTABLE_PERCENT))
            continue;
        struct process *process = processes_get(sample, scan, scanned, err);
        if (!process || note_process(sample, process, use, err) < 0)
            return -1;
    }
    return 0;
}
