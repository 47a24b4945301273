#include "pinctl/doctor/sample.h"

#include <stdlib.h>

#include "libpin/sys/json.h"

int sample_init(struct sample *sample, const struct pin_topo *topo, struct pin_error *err)
{
    size_t ncpus = (size_t)hwloc_bitmap_last(topo->cpus) + 1;
    *sample = (struct sample){
        .topo = topo,
        .memlock = SAMPLE_UNLIMITED,
        .vacant = hwloc_bitmap_alloc(),
        .reserved = hwloc_bitmap_alloc(),
        .drained = hwloc_bitmap_alloc(),
        .nnodes = (size_t)hwloc_bitmap_last(topo->mems) + 1,
        .cpus = calloc(ncpus, sizeof *sample->cpus),
        .ncpus = ncpus,
    };
    if (!sample->vacant || !sample->reserved || !sample->drained || !sample->cpus)
        return pin_fail_memory(err);
    return 0;
}

void suspect_drop_busy(struct suspect *suspect)
{
    while (suspect->nbusy > 0)
        hwloc_bitmap_free(suspect->busy[--suspect->nbusy].mask);
}

static void suspect_clear(struct suspect *suspect)
{
    suspect_drop_busy(suspect);
    free(suspect->busy);
    free(suspect->memory);
    hwloc_bitmap_free(suspect->cpuset);
    hwloc_bitmap_free(suspect->busy_cpus);
    hwloc_bitmap_free(suspect->strayed);
}

void sample_clear(struct sample *sample)
{
    for (size_t i = 0; i < sample->nsuspects; i++)
        suspect_clear(&sample->suspects[i]);
    for (size_t i = 0; i < sample->nholdings; i++) {
        hwloc_bitmap_free(sample->holdings[i].cpus);
        free(sample->holdings[i].ranks);
        free(sample->holdings[i].sleepers);
    }
    json_object_put(sample->status);
    hwloc_bitmap_free(sample->vacant);
    hwloc_bitmap_free(sample->reserved);
    hwloc_bitmap_free(sample->drained);
    free(sample->holdings);
    free(sample->suspects);
    free(sample->cpus);
    free(sample->throttles);
    free(sample->ports);
    *sample = (struct sample){0};
}

struct suspect *sample_add_suspect(struct sample *sample, pid_t pid)
{
    struct suspect *all = reallocarray(sample->suspects, sample->nsuspects + 1, sizeof *all);
    if (!all)
        return NULL;
    sample->suspects = all;
    struct suspect *suspect = &all[sample->nsuspects++];
    *suspect = (struct suspect){.pid = pid,
                                .cpuset = hwloc_bitmap_dup(sample->topo->cpus),
                                .busy_cpus = hwloc_bitmap_alloc(),
                                .strayed = hwloc_bitmap_alloc(),
                                .memlock = SAMPLE_UNLIMITED};
    return suspect->cpuset && suspect->busy_cpus && suspect->strayed ? suspect : NULL;
}

int suspect_add_busy(struct suspect *suspect, pid_t thread, hwloc_const_bitmap_t mask)
{
    struct busy_thread *all = reallocarray(suspect->busy, suspect->nbusy + 1, sizeof *all);
    if (!all)
        return -1;
    suspect->busy = all;
    all[suspect->nbusy] = (struct busy_thread){thread, hwloc_bitmap_dup(mask)};
    if (!all[suspect->nbusy++].mask)
        return -1;
    return pin_set_add(suspect->busy_cpus, mask);
}

int sample_occupy(struct sample *sample, hwloc_const_bitmap_t cpus)
{
    PIN_FOREACH (cpu, cpus) {
        int core = pin_topo_core_of(sample->topo, cpu);
        if (core >= 0 && pin_set_remove(sample->vacant, sample->topo->cores[core].cpus) < 0)
            return -1;
    }
    return 0;
}

bool suspect_is_rank(const struct suspect *suspect)
{
    return suspect->launcher.pid || suspect->job;
}

bool suspects_share_job(const struct suspect *a, const struct suspect *b)
{
    return a == b || (a->launcher.pid && a->launcher.pid == b->launcher.pid);
}

int suspect_home(const struct sample *sample, const struct suspect *suspect)
{
    int home = -1;
    for (size_t node = 0; suspect->memory && node < sample->nnodes; node++) {
        if (suspect->memory[node] > (home < 0 ? 0 : suspect->memory[home]))
            home = (int)node;
    }
    return home;
}

bool sample_is_near(const struct sample *sample, hwloc_const_bitmap_t cpus, int node)
{
    PIN_FOREACH (cpu, cpus) {
        int core = pin_topo_core_of(sample->topo, cpu);
        if (core >= 0 && (int)sample->topo->cores[core].numa == node)
            return true;
    }
    return false;
}
