#include "launcher/head/universe.h"

#include <stdlib.h>

/* A host counts for its slots or, without any, for the ranks that it has room for. One that has
 * not been asked for cores is taken to be like the first. */
size_t universe_size(const struct job *job, const struct plan *plan, const size_t spare_cores[])
{
    if (job->universe)
        return job->universe;
    size_t *slots = xcalloc(job->hosts.count, sizeof *slots);
    size_t *room = xcalloc(job->hosts.count, sizeof *room);
    size_t width = MAX(job->segments[0].group.width, 1), total = 0;
    for (size_t i = 0; !job->pick_hosts && i < job->entries.count; i++)
        slots[job->entries.entries[i].host] += job->entries.entries[i].slots;
    for (const struct planned_part *part = plan->parts; part < plan->parts + plan->nparts; part++)
        room[part->host] = (job->floating ? 0 : part->nranks) + spare_cores[part->host] / width;
    for (size_t host = 0; host < job->hosts.count; host++)
        total += slots[host] ?: room[host] ?: room[plan->parts[0].host];
    free(slots);
    free(room);
    return MIN(MAX(total, plan->size), JOB_MAX_RANKS);
}
