#include "launcher/agent/claim/moves.h"

#include <stdlib.h>

#include "launcher/agent/setup/env.h"
#include "launcher/util/proctree.h"

void moves_init(struct moves *moves, const struct cores *cores, const pid_t pids[])
{
    *moves = (struct moves){cores, pids, xcalloc(cores->part->nranks, sizeof *moves->ranks),
                            must(hwloc_bitmap_alloc())};
}

static struct pin_domain domain_in(const struct moves *moves, const struct pin_placement *placement,
                                   size_t local_rank)
{
    return placement ? placement->domains[local_rank]
                     : (struct pin_domain){.cpus = moves->cores->part->request.allowed};
}

static void report(const struct moves *moves, size_t local_rank, const struct pin_domain *from,
                   const struct pin_domain *to)
{
    const struct cores *cores = moves->cores;
    char *old = env_cpu_list(from), *new = env_cpu_list(to);
    uplink_note(cores->up, "rank %d pid %d host %s moved from cpus %s to %s",
                cores->part->ranks[local_rank], moves->pids[local_rank], cores->up->name, old, new);
    free(old);
    free(new);
}

/* Memory that the user has placed stays where it is. */
static void move_process(const struct moves *moves, const struct pin_placement *before,
                         size_t local_rank, pid_t pid)
{
    const struct job *job = &moves->cores->jobspec->job;
    struct pin_domain from = domain_in(moves, before, local_rank);
    const struct pin_domain *to = &moves->cores->ask.placement.domains[local_rank];
    if (hwloc_bitmap_isequal(from.cpus, to->cpus) || !cores_binding(moves->cores))
        return;
    rebind_process(&moves->ranks[local_rank], pid);
    if (job->memory_policy == MEMORY_NEAR && !job->memory_nodes && from.mems &&
        !hwloc_bitmap_intersects(from.mems, to->mems))
        rebind_memory(pid, from.mems, to->mems);
}

void moves_apply(struct moves *moves, const struct pin_placement *before)
{
    const struct cores *cores = moves->cores;
    const struct pin_placement *after = &cores->ask.placement;
    for (size_t i = 0; i < after->nranks; i++) {
        struct pin_domain from = domain_in(moves, before, i);
        if (hwloc_bitmap_isequal(from.cpus, after->domains[i].cpus))
            continue;
        rebind_record(&moves->ranks[i], from.cpus, after->domains[i].cpus);
        if (moves->pids[i] <= 0)
            continue;
        move_process(moves, before, i, moves->pids[i]);
        if (cores->jobspec->job.report_bindings)
            report(moves, i, &from, &after->domains[i]);
    }
    struct orphan *orphans = proctree_orphans(moves->pids, after->nranks, cores->jobspec->id);
    for (const struct orphan *it = orphans; it->pid; it++)
        move_process(moves, before, it->local_rank, it->pid);
    free(orphans);
    if (before && pin_set_add(moves->former, before->cpus) < 0)
        must(NULL);
}
