#include "launcher/job/job.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/job/settings.h"

enum { OVERHEAD = 64 }; /* bytes, for each string */

static void segment_clear(struct segment *segment)
{
    strings_clear(&segment->argv);
    free(segment->directory);
    free(segment->path);
    strings_clear(&segment->inherited);
    strings_clear(&segment->settings);
    pin_group_clear(&segment->group);
    free(segment->hosts.entries);
}

void job_clear(struct job *job)
{
    for (size_t i = 0; job->slot_widths && i < job->hosts.count; i++)
        free(job->slot_widths[i].widths);
    free(job->slot_widths);
    for (size_t i = 0; i < job->nsegments; i++)
        segment_clear(&job->segments[i]);
    free(job->segments);
    strings_clear(&job->hosts);
    free(job->entries.entries);
    for (size_t i = 0; i < job->nlocations; i++)
        hwloc_bitmap_free(job->locations[i].cpus.numbers);
    free(job->locations);
    free(job->batch_cpus);
    settings_clear(job);
    *job = (struct job){0};
}

bool job_needs_gpus(const struct job *job)
{
    for (size_t i = 0; i < job->nsegments; i++) {
        if (job->segments[i].group.gpus > 0)
            return true;
    }
    return false;
}

const char *job_awaits(const struct job *job)
{
    if (job_needs_gpus(job))
        return job->mem_per_rank > 0 ? "cores, memory and GPUs" : "cores and GPUs";
    return job->mem_per_rank > 0 ? "cores and memory" : "cores";
}

struct pin_named named_copy(const struct pin_named *named)
{
    struct pin_named copy = *named;
    if (named->numbers)
        copy.numbers = must(hwloc_bitmap_dup(named->numbers));
    return copy;
}

int job_count_set(size_t *bytes, hwloc_const_bitmap_t set, struct pin_error *err)
{
    *bytes += pin_set_bytes(set);
    if (*bytes <= JOB_MAX_BYTES)
        return 0;
    return pin_fail(err, PIN_INVALID,
                    "the job's arguments, variables and named CPUs take more than %d MiB over all "
                    "its segments and ranks; use fewer segments, -genvlist or lower CPU numbers",
                    JOB_MAX_BYTES >> 20);
}

int job_count_group(size_t *bytes, const struct pin_group *group, struct pin_error *err)
{
    for (size_t i = 0; i < group->nnamed; i++)
        job_count_set(bytes, group->named[i].numbers, NULL);
    return job_count_set(bytes, group->pool.numbers, err);
}

int job_count_segment(size_t *bytes, const struct segment *segment, struct pin_error *err)
{
    const struct strings *lists[] = {&segment->argv, &segment->inherited, &segment->settings};
    for (size_t i = 0; i < PIN_COUNT(lists); i++) {
        for (size_t n = 0; n < lists[i]->count; n++)
            *bytes += OVERHEAD + strlen(lists[i]->items[n]);
    }
    *bytes += strlen(segment->directory ?: "") + strlen(segment->path ?: "");
    return job_count_group(bytes, &segment->group, err);
}
