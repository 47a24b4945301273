/* Which batch job a process belongs to, even if another launcher has started it by ssh. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libpin/client/ask.h"
#include "pinctl/sample/sources.h"

static bool is_users_reservation(const struct job *job, const struct process *process)
{
    return job->reservation && strcmp(job->user, process->user.text) == 0;
}

const struct job *reservations_holding(const struct sample *sample, const struct process *process,
                                       hwloc_const_bitmap_t mask)
{
    for (size_t i = 0; i < sample->njobs; i++) {
        const struct job *job = &sample->jobs[i];
        if (is_users_reservation(job, process) && hwloc_bitmap_isincluded(mask, job->cpus))
            return job;
    }
    return NULL;
}

/* Some launchers pass the job's variables on. Only the process's user and root can read them. */
static const struct job *named_by_environment(const struct sample *sample,
                                              const struct process *process)
{
    char path[32], *assignment = NULL;
    size_t size = 0;
    const struct job *named = NULL;
    snprintf(path, sizeof path, "/proc/%d/environ", process->pid);
    FILE *file = fopen(path, "re");
    while (file && !named && getdelim(&assignment, &size, '\0', file) > 0) {
        const char *id = pin_batch_job_id((char *[]){assignment, NULL});
        for (const struct job *job = sample->jobs; id && job < sample->jobs + sample->njobs;
             job++) {
            if (is_users_reservation(job, process) && strcmp(job->id, id) == 0)
                named = job;
        }
    }
    free(assignment);
    if (file)
        fclose(file);
    return named;
}

/* Its CPUs less the busy threads that are on them, or are to be moved there. */
static long room_in(const struct sample *sample, const struct job *reservation)
{
    long room = hwloc_bitmap_weight(reservation->cpus);
    for (size_t i = 0; i < sample->nprocesses; i++) {
        if (sample->processes[i].reservation == reservation)
            room -= (long)sample->processes[i].nbusy;
    }
    return reservation->stopped ? LONG_MIN : room;
}

static const struct job *with_most_room(const struct sample *sample, const struct process *process)
{
    const struct job *best = NULL;
    for (size_t i = 0; i < sample->njobs; i++) {
        const struct job *job = &sample->jobs[i];
        if (is_users_reservation(job, process) &&
            (!best || room_in(sample, job) >= room_in(sample, best)))
            best = job;
    }
    return best;
}

static const struct job *other_job_on(const struct sample *sample, const struct job *own,
                                      hwloc_const_bitmap_t cpus)
{
    for (size_t i = 0; !hwloc_bitmap_isincluded(cpus, own->cpus) && i < sample->njobs; i++) {
        const struct job *job = &sample->jobs[i];
        if (job != own && !*job->parent && hwloc_bitmap_intersects(job->cpus, cpus))
            return job;
    }
    return NULL;
}

void reservations_find_strays(struct sample *sample)
{
    for (size_t i = 0; i < sample->nprocesses; i++) {
        struct process *process = &sample->processes[i];
        if (process->nbusy == 0 || process->by_pin)
            continue;
        const struct job *own = with_most_room(sample, process);
        if (own)
            own = named_by_environment(sample, process) ?: process->reservation ?: own;
        /* The host's own services are root's too. */
        if (!own || (process->uid == 0 && !process_is_rank(process)))
            continue;
        if ((process->intrudes_on = other_job_on(sample, own, process->busy_cpus)))
            process->reservation = own;
    }
}
