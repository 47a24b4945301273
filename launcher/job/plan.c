#include "launcher/job/plan.h"

#include <stdlib.h>

/* Such segments make one group, so that ranks are balanced and counted over all of them. */
static bool placed_alike(const struct segment *one, const struct segment *other)
{
    const struct pin_group *a = &one->group, *b = &other->group;
    if (one == other)
        return true;
    if ((a->nnamed || b->nnamed) && !(one->shares_named && other->shares_named))
        return false;
    return pin_groups_alike(a, b) && one->divides_batch_cpus == other->divides_batch_cpus &&
           one->takes_slot_widths == other->takes_slot_widths;
}

/* Gives the group the CPUs that were named for these ranks, starting `skip` into the list. */
static void name_cpus(struct pin_group *group, const struct job *job,
                      const struct planned_rank ranks[], size_t skip)
{
    const struct pin_group *rule = &job->segments[ranks->segment].group;
    group->nnamed = job->nlocations ? group->nranks : MIN(rule->nnamed, group->nranks);
    group->named = group->nnamed ? xcalloc(group->nnamed, sizeof *group->named) : NULL;
    for (size_t i = 0; i < group->nnamed; i++)
        group->named[i] = named_copy(job->nlocations ? &job->locations[ranks[i].rank].cpus
                                                     : &rule->named[(skip + i) % rule->nnamed]);
}

/* Narrows the widths that are guesses until the ranks fit the batch job's CPUs on their host. */
static void keep_guesses_within(struct pin_request *request, size_t cpus)
{
    size_t guessed = 0, given = 0;
    for (const struct pin_group *group = request->groups;
         group < request->groups + request->ngroups; group++)
        *(group->width_is_guess ? &guessed : &given) += group->nranks * MAX(group->width, 1);
    size_t left = cpus - MIN(given, cpus);
    for (size_t i = 0; i < request->ngroups && guessed > left; i++) {
        struct pin_group *group = &request->groups[i];
        if (group->width_is_guess)
            group->width = MAX(group->width * left / guessed, 1);
    }
}

/* The width that the batch job gives the part's rank at this index, or 0. Ranks that do not match
 * their host's slots divide its CPUs. */
static size_t batch_width(const struct planned_part *part, const struct job *job, size_t index)
{
    const struct segment *segment = &job->segments[part->ranks[index].segment];
    if (segment->takes_slot_widths) {
        const struct slot_widths *slots = &job->slot_widths[part->host];
        if (part->nranks == slots->count ||
            (part->nranks < slots->count && !segment->divides_batch_cpus))
            return slots->widths[index];
    } else if (!segment->divides_batch_cpus || !job->batch_cpus) {
        return 0;
    }
    return MAX(segment->group.width, MAX(job->batch_cpus[part->host] / part->nranks, 1));
}

static int make_request(struct planned_part *part, const struct job *job, size_t *bytes,
                        struct pin_error *err)
{
    struct pin_request *request = &part->request;
    size_t named_used = 0;
    request->crowding = job->crowding;
    request->floating = job->floating;
    request->memory = (int64_t)job->mem_per_rank;
    request->excluded = job->excluded ? must(hwloc_bitmap_dup(job->excluded)) : NULL;
    for (size_t first = 0, end = 0; first < part->nranks; first = end) {
        const struct segment *segment = &job->segments[part->ranks[first].segment];
        size_t width = batch_width(part, job, first);
        while (end < part->nranks && batch_width(part, job, end) == width &&
               placed_alike(segment, &job->segments[part->ranks[end].segment]))
            end++;
        request->groups = xgrow(request->groups, request->ngroups, sizeof *request->groups);
        struct pin_group *group = &request->groups[request->ngroups++];
        *group = segment->group;
        group->nranks = end - first;
        group->pool = named_copy(&segment->group.pool);
        name_cpus(group, job, &part->ranks[first], segment->shares_named ? named_used : 0);
        if (segment->shares_named)
            named_used += group->nranks;
        if (width) {
            group->width = width;
            group->width_is_guess = true;
        }
        if (job_count_group(bytes, group, err) < 0)
            return -1;
    }
    request->most_cores = job->batch_cpus ? job->batch_cpus[part->host] : 0;
    if (request->most_cores)
        keep_guesses_within(request, request->most_cores);
    return job_count_set(bytes, request->excluded, err);
}

static void make_parts(struct plan *plan, const struct job *job,
                       const struct assignment assignments[])
{
    size_t *numbers = xcalloc(job->hosts.count, sizeof *numbers); /* of the parts, from 1 */
    for (size_t rank = 0; rank < plan->size; rank++) {
        size_t machine = assignments[rank].machine;
        if (!numbers[machine]) {
            plan->parts = xgrow(plan->parts, plan->nparts, sizeof *plan->parts);
            plan->parts[plan->nparts].host = machine;
            numbers[machine] = ++plan->nparts;
        }
        struct planned_part *part = &plan->parts[numbers[machine] - 1];
        part->ranks = xgrow(part->ranks, part->nranks, sizeof *part->ranks);
        part->ranks[part->nranks++] = (struct planned_rank){(int)rank, assignments[rank].segment};
    }
    free(numbers);
}

static int check_named_ranks(const struct job *job, size_t size, struct pin_error *err)
{
    const struct {
        const char *option;
        int rank;
    } named[] = {{"--stdin", job->stdin_rank},
                 {"--pty", job->pty.rank},
                 {"--tool", (int)job->tool_ranks - 1}};
    for (size_t i = 0; i < PIN_COUNT(named); i++) {
        if (named[i].rank >= (int)size)
            return pin_fail(err, PIN_INVALID, "%s names rank %d, but the last rank is %zu",
                            named[i].option, named[i].rank, size - 1);
    }
    return 0;
}

int plan_make(struct plan *plan, const struct job *job, const struct host_facts facts[],
              struct pin_error *err)
{
    *plan = (struct plan){0};
    struct assignment *assignments = distribute_ranks(job, facts, &plan->size, err);
    if (!assignments)
        return -1;
    make_parts(plan, job, assignments);
    free(assignments);
    if (check_named_ranks(job, plan->size, err) < 0)
        return -1;
    for (size_t i = 0, bytes = 0; i < plan->nparts; i++) {
        struct planned_part *part = &plan->parts[i];
        if (part->nranks > PIN_MAX_HOST_RANKS)
            return pin_fail(err, PIN_INVALID,
                            "%s would get %zu ranks, and the most for one host is %d; "
                            "ask for fewer, or add hosts",
                            job->hosts.items[part->host], part->nranks, PIN_MAX_HOST_RANKS);
        if (make_request(part, job, &bytes, err) < 0)
            return -1;
    }
    return 0;
}

void plan_clear(struct plan *plan)
{
    for (size_t i = 0; i < plan->nparts; i++) {
        free(plan->parts[i].ranks);
        pin_request_clear(&plan->parts[i].request);
    }
    free(plan->parts);
    *plan = (struct plan){0};
}
