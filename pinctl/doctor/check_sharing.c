/* Checks of jobs that are on each other's cores. */
#include <string.h>

#include "pinctl/doctor/checks.h"

void check_strays(json_object **findings, const struct sample *sample)
{
    struct finding finding = {0};
    const char *sudo = "";
    for (size_t i = 0; i < sample->nprocesses; i++) {
        const struct process *process = &sample->processes[i];
        if (!process->intrudes_on)
            continue;
        finding_add_evidence(&finding, process, "on %s of job %s (user %s), while job %s has %s",
                             phrase_cpus(process->busy_cpus).text, process->intrudes_on->id,
                             process->intrudes_on->user, process->reservation->id,
                             phrase_cpus(process->reservation->cpus).text);
        if (!*sudo)
            sudo = check_sudo(sample, process->uid);
    }
    finding.command = phrase("%spinctl repin", sudo);
    finding_report(findings, &finding, "stray", NULL,
                   "Processes are pinned onto another job, outside their user's reservation",
                   "A launcher that starts ranks by ssh pins them without regard to their batch "
                   "job. To move them into its reservation now:");
}

/* Two jobs on the same CPUs. */
struct pair {
    const struct job *one, *other;
    hwloc_bitmap_t shared;
    hwloc_bitmap_t room; /* the free CPUs that they could have */
};

static int find_room(const struct sample *sample, const struct pair *pair)
{
    for (size_t i = 0; i < sample->njobs; i++) {
        if (strcmp(sample->jobs[i].id, pair->one->parent) == 0)
            return hwloc_bitmap_and(pair->room, sample->free_cpus, sample->jobs[i].cpus);
    }
    return hwloc_bitmap_andnot(pair->room, sample->free_cpus, sample->reserved);
}

/* A job that is stopped is in nobody's way, nor is one that the other is nested in. */
static bool compete(const struct job *one, const struct job *other)
{
    return !one->stopped && !other->stopped && strcmp(one->parent, other->parent) == 0 &&
           hwloc_bitmap_intersects(one->cpus, other->cpus);
}

typedef void pair_check(struct finding *finding, const struct pair *pair);

static int check_pairs(struct finding *finding, const struct sample *sample, pair_check *visit)
{
    struct pair pair = {.shared = hwloc_bitmap_alloc(), .room = hwloc_bitmap_alloc()};
    int result = pair.shared && pair.room ? 0 : -1;
    const struct job *end = sample->jobs + sample->njobs;
    for (pair.one = sample->jobs; result == 0 && pair.one < end; pair.one++) {
        for (pair.other = pair.one + 1; result == 0 && pair.other < end; pair.other++) {
            if (!compete(pair.one, pair.other))
                continue;
            result = hwloc_bitmap_and(pair.shared, pair.one->cpus, pair.other->cpus)
                         ?: find_room(sample, &pair);
            if (result == 0)
                visit(finding, &pair);
        }
    }
    hwloc_bitmap_free(pair.shared);
    hwloc_bitmap_free(pair.room);
    return result;
}

static struct phrase phrase_pair(const struct pair *pair)
{
    return phrase("job %s (user %s) and job %s (user %s) share %s", pair->one->id, pair->one->user,
                  pair->other->id, pair->other->user, phrase_cpus(pair->shared).text);
}

static void note_two_users(struct finding *finding, const struct pair *pair)
{
    if (strcmp(pair->one->user, pair->other->user) != 0)
        finding_add_evidence(finding, NULL, "%s", phrase_pair(pair).text);
}

/* Another user's own daemon placed it, so only its ranks show. */
static void note_other_daemons(struct finding *finding, const struct sample *sample,
                               const struct job *job)
{
    for (size_t i = 0; !job->stopped && !*job->parent && i < sample->nprocesses; i++) {
        const struct process *process = &sample->processes[i];
        if (process->by_pin && !process->job && strcmp(process->user.text, job->user) != 0 &&
            hwloc_bitmap_intersects(process->busy_cpus, job->cpus))
            finding_add_evidence(finding, process, "on %s, where job %s (user %s) has %s",
                                 phrase_cpus(process->busy_cpus).text, job->id, job->user,
                                 phrase_cpus(job->cpus).text);
    }
}

void check_shared_users(json_object **findings, const struct sample *sample)
{
    struct finding finding = {.command = {"pinrun --when-full wait PROGRAM"}};
    if (check_pairs(&finding, sample, note_two_users) < 0)
        check_out_of_memory(findings);
    for (size_t i = 0; i < sample->njobs; i++)
        note_other_daemons(&finding, sample, &sample->jobs[i]);
    finding_report(findings, &finding, "two-users", NULL, "Jobs of different users share cores",
                   "Each slows the other down. An administrator can forbid that with pind "
                   "--no-sharing-between-users. To have a job wait for cores of its own:");
}

static void note_unmoved(struct finding *finding, const struct pair *pair)
{
    if (hwloc_bitmap_weight(pair->room) >= hwloc_bitmap_weight(pair->shared))
        finding_add_evidence(finding, NULL, "%s; free: %s", phrase_pair(pair).text,
                             phrase_cpus(pair->room).text);
}

void check_unmoved(json_object **findings, const struct sample *sample)
{
    struct finding finding = {.command = {"pinrun --when-full wait PROGRAM"}};
    if (check_pairs(&finding, sample, note_unmoved) < 0)
        check_out_of_memory(findings);
    finding_report(findings, &finding, "unmoved", NULL, "Jobs share cores while others are free",
                   "Pin does not move a job whose CPUs were named or restricted, nor under "
                   "--no-move. Start one of them again without that, or have it wait for cores:");
}
