#include "launcher/job/distribute.h"

#include <stdlib.h>
#include <string.h>

/* The ranks that a machine takes at one place in the list, each time round. */
struct turn {
    size_t machine;
    size_t ranks;
};

/* A round goes through `turns` until each has had its ranks. Dealing by host takes several passes
 * a round, and each pass keeps only the turns that want more, so the work is linear. */
struct distributor {
    const struct segment *segment; /* the first that it served */
    struct turn *turns;
    size_t nturns;
    struct turn *pass;
    size_t npass, at, kept;
};

struct machine {
    size_t ranks;
    size_t max_slots;   /* 0 for no limit */
    size_t turn;        /* scratch: one more than the index of its turn */
    size_t slots, room; /* scratch */
};

struct table {
    const struct job *job;
    const struct host_facts *facts;
    struct machine *machines;
    size_t *counts; /* of each segment's ranks */
};

static const struct host_list *list_of(const struct job *job, const struct segment *segment)
{
    return segment->hosts.count ? &segment->hosts : &job->entries;
}

static bool counts_cores(const struct job *job, const struct segment *segment)
{
    return !segment->group.nranks && !segment->distribution.quota &&
           segment->distribution.order != DIST_ONE_BY_ENTRY && list_of(job, segment)->rank_per_core;
}

/* Whether the hosts' slots may hold more such ranks than their CPUs do. A width that is only a
 * guess moves ranks to other hosts, but does not lessen them. */
static bool may_outgrow_slots(const struct job *job, const struct segment *segment)
{
    const struct pin_group *group = &segment->group;
    const struct host_list *list = list_of(job, segment);
    size_t slots = 0, hosts = 0;
    if (group->width < 2 || segment->distribution.quota ||
        segment->distribution.order == DIST_ONE_BY_ENTRY)
        return false;
    for (size_t i = 0; i < list->count; i++) {
        slots += MAX(list->entries[i].slots, 1);
        hosts += i == 0 || list->entries[i].host != list->entries[0].host;
    }
    if (!group->nranks)
        return !group->width_is_guess && slots % group->width == 0 && !counts_cores(job, segment);
    return hosts > 1 && slots > MIN(list->count, job->hosts.count) && group->nranks < slots;
}

static size_t batch_cpus_of(const struct job *job, size_t host)
{
    return job->batch_cpus ? job->batch_cpus[host] : 0;
}

bool dist_needs_all_shapes(const struct job *job)
{
    for (size_t i = 0; i < job->nsegments && !job->nlocations; i++) {
        const struct segment *segment = &job->segments[i];
        if (counts_cores(job, segment) || segment->distribution.per != PIN_LEVEL_MACHINE)
            return true;
    }
    return false;
}

bool dist_needs_shapes(const struct job *job)
{
    for (size_t i = 0; i < job->nsegments && !job->nlocations && !job->batch_cpus; i++) {
        if (may_outgrow_slots(job, &job->segments[i]))
            return true;
    }
    return dist_needs_all_shapes(job);
}

/* How many ranks of this width fill a host. */
static size_t ranks_to_fill(const struct pin_group *group, size_t width,
                            const struct pin_shape *shape)
{
    if (group->nnamed)
        return group->nnamed;
    size_t cores = MAX(shape->count[PIN_LEVEL_CORE], 1);
    size_t threads = MAX(shape->count[PIN_LEVEL_THREAD], cores);
    size_t units = group->unit == PIN_UNIT_THREAD ? threads : cores;
    if (group->unit == PIN_UNIT_THREAD_AS_CORE)
        width = howmany(width * cores, threads);
    if (group->pool.numbers)
        units = MIN(units, (size_t)hwloc_bitmap_weight(group->pool.numbers));
    return MAX(units / width, 1);
}

static size_t ranks_of_entry(const struct table *table, const struct segment *segment,
                             const struct host_entry *entry)
{
    const struct pin_shape *shape = &table->facts[table->facts[entry->host].same_as].shape;
    const struct dist_rule *rule = &segment->distribution;
    const struct pin_group *group = &segment->group;
    if (rule->quota && rule->per >= PIN_LEVEL_CORE && group->pool.numbers)
        return rule->quota * (size_t)hwloc_bitmap_weight(group->pool.numbers);
    if (rule->quota)
        return rule->quota * (rule->per == PIN_LEVEL_MACHINE ? 1 : MAX(shape->count[rule->per], 1));
    if (rule->order == DIST_ONE_BY_ENTRY)
        return 1;
    if (!entry->slots && counts_cores(table->job, segment))
        return ranks_to_fill(group, group->width_is_guess ? 1 : MAX(group->width, 1), shape);
    return MAX(entry->slots, 1);
}

/* Returns the ranks of one round. */
static size_t distributor_list_turns(struct distributor *distributor, const struct table *table,
                                     const struct segment *segment)
{
    const struct host_list *list = list_of(table->job, segment);
    bool by_cores = counts_cores(table->job, segment);
    size_t total = 0;
    *distributor = (struct distributor){.segment = segment,
                                        .turns = xcalloc(list->count, sizeof(struct turn))};
    for (size_t i = 0; i < list->count; i++) {
        const struct host_entry *entry = &list->entries[i];
        size_t machine = table->facts[entry->host].same_as;
        size_t *turn = &table->machines[machine].turn;
        if (*turn && (segment->distribution.quota || (by_cores && !entry->slots)))
            continue;
        if (!*turn || segment->distribution.order != DIST_BY_HOST) {
            distributor->turns[distributor->nturns].machine = machine;
            *turn = ++distributor->nturns;
        }
        size_t ranks = ranks_of_entry(table, segment, entry);
        distributor->turns[*turn - 1].ranks += ranks;
        total += ranks;
    }
    for (size_t i = 0; i < distributor->nturns; i++)
        table->machines[distributor->turns[i].machine].turn = 0;
    return total;
}

/* Slots count ranks where the host's CPUs hold that many, and otherwise they count CPUs. */
static size_t ranks_in_slots(const struct table *table, size_t machine,
                             const struct pin_group *group, size_t width)
{
    const struct pin_shape *shape = &table->facts[machine].shape;
    size_t slots = table->machines[machine].slots, cpus = batch_cpus_of(table->job, machine);
    size_t room = cpus                           ? cpus / width
                  : shape->count[PIN_LEVEL_CORE] ? ranks_to_fill(group, width, shape)
                                                 : slots;
    return slots <= room ? slots : MAX((cpus ?: slots) / width, 1);
}

/* Sets each machine's `room` for ranks of this width, and returns the sum. */
static size_t measure_room(const struct distributor *distributor, const struct table *table,
                           const struct pin_group *group, size_t width)
{
    size_t total = 0;
    for (size_t i = 0; i < distributor->nturns; i++)
        table->machines[distributor->turns[i].machine].room = 0;
    for (size_t i = 0; i < distributor->nturns; i++) {
        size_t machine = distributor->turns[i].machine, *room = &table->machines[machine].room;
        if (!*room)
            total += *room = ranks_in_slots(table, machine, group, width);
    }
    return total;
}

/* Shortens the turns so that wide ranks leave a host before they crowd it. If `nranks` of them do
 * not fit anyway, they count as just so much narrower that they do. Returns a round's ranks. */
static size_t distributor_allow_for_width(struct distributor *distributor,
                                          const struct table *table, const struct pin_group *group,
                                          size_t nranks)
{
    size_t width = group->width, total = 0;
    for (size_t i = 0; i < distributor->nturns; i++)
        table->machines[distributor->turns[i].machine].slots = 0;
    for (size_t i = 0; i < distributor->nturns; i++)
        table->machines[distributor->turns[i].machine].slots += distributor->turns[i].ranks;
    for (size_t fits = 1; fits < width;) {
        size_t middle = (fits + width + 1) / 2;
        if (measure_room(distributor, table, group, middle) >= nranks)
            fits = middle;
        else
            width = middle - 1;
    }
    measure_room(distributor, table, group, width);
    for (struct turn *turn = distributor->turns; turn < distributor->turns + distributor->nturns;
         turn++) {
        size_t *room = &table->machines[turn->machine].room;
        turn->ranks = width > 1 ? MIN(turn->ranks, *room) : turn->ranks;
        *room -= MIN(turn->ranks, *room);
        total += turn->ranks;
    }
    return total;
}

static void distributor_clear(struct distributor *distributor)
{
    free(distributor->turns);
    free(distributor->pass);
    *distributor = (struct distributor){0};
}

/* No entry has a count, and no name repeats. */
static bool is_bare(const struct table *table, const struct host_list *list)
{
    size_t seen = 0;
    for (; seen < list->count; seen++) {
        const struct host_entry *entry = &list->entries[seen];
        if (entry->slots || table->machines[entry->host].turn)
            break;
        table->machines[entry->host].turn = 1;
    }
    for (size_t i = 0; i < seen; i++)
        table->machines[list->entries[i].host].turn = 0;
    return seen == list->count;
}

/* Segments on the job's hosts go on where the one before stopped, if they are dealt alike. */
static bool distributed_alike(const struct job *job, const struct segment *a,
                              const struct segment *b)
{
    return a->distribution.order == b->distribution.order &&
           a->distribution.quota == b->distribution.quota &&
           a->distribution.per == b->distribution.per &&
           counts_cores(job, a) == counts_cores(job, b);
}

/* The ranks that the dealer which starts at this segment will deal, and the widest's segment. */
static size_t ranks_of_run(const struct table *table, size_t first, const struct segment **widest)
{
    const struct job *job = table->job;
    *widest = &job->segments[first];
    size_t total = table->counts[first];
    for (size_t i = first + 1; i < job->nsegments && !job->segments[first].hosts.count; i++) {
        if (job->segments[i].hosts.count)
            continue;
        if (!distributed_alike(job, &job->segments[first], &job->segments[i]))
            break;
        total += table->counts[i];
        if (job->segments[i].group.width > (*widest)->group.width)
            *widest = &job->segments[i];
    }
    return total;
}

static void distributor_start(struct distributor *distributor, const struct table *table,
                              size_t index)
{
    const struct segment *segment = &table->job->segments[index], *widest;
    distributor_clear(distributor);
    distributor_list_turns(distributor, table, segment);
    distributor->pass = xcalloc(distributor->nturns, sizeof *distributor->pass);
    size_t total = ranks_of_run(table, index, &widest);
    if (may_outgrow_slots(table->job, widest))
        distributor_allow_for_width(distributor, table, &widest->group, total);
    if (segment->distribution.order != DIST_FILLING || segment->distribution.quota ||
        counts_cores(table->job, segment) || !is_bare(table, list_of(table->job, segment)))
        return;
    for (size_t i = 0; i < distributor->nturns; i++)
        distributor->turns[i].ranks =
            total / distributor->nturns + (i < total % distributor->nturns);
}

static bool has_room(const struct machine *machine)
{
    return !machine->max_slots || machine->ranks < machine->max_slots;
}

static void distributor_begin_round(struct distributor *distributor, const struct table *table)
{
    distributor->npass = 0;
    for (size_t i = 0; i < distributor->nturns; i++) {
        if (has_room(&table->machines[distributor->turns[i].machine]))
            distributor->turns[distributor->npass++] = distributor->turns[i];
    }
    distributor->nturns = distributor->npass;
    memcpy(distributor->pass, distributor->turns, distributor->nturns * sizeof *distributor->turns);
}

/* A segment with a rule of its own starts past the hosts that the earlier ones have used. */
static void distributor_skip_used(struct distributor *distributor, const struct table *table)
{
    distributor_begin_round(distributor, table);
    while (distributor->at < distributor->npass &&
           table->machines[distributor->pass[distributor->at].machine].ranks)
        distributor->at++;
}

/* False once every machine is at its max_slots. */
static bool distributor_next(struct distributor *distributor, const struct table *table,
                             size_t *machine)
{
    while (distributor->nturns) {
        if (distributor->at == distributor->npass) {
            distributor->npass = distributor->kept;
            distributor->at = distributor->kept = 0;
            if (!distributor->npass)
                distributor_begin_round(distributor, table);
            continue;
        }
        struct turn *turn = &distributor->pass[distributor->at];
        if (!turn->ranks || !has_room(&table->machines[turn->machine])) {
            distributor->at++;
            continue;
        }
        *machine = turn->machine;
        table->machines[*machine].ranks++;
        if (--turn->ranks && distributor->segment->distribution.order == DIST_BY_HOST)
            distributor->pass[distributor->kept++] = distributor->pass[distributor->at++];
        return true;
    }
    return false;
}

/* Within a list a machine's max_slots add up; of several lists, the most generous holds. */
static void note_max_slots(const struct table *table, const struct host_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        table->machines[table->facts[list->entries[i].host].same_as].turn +=
            list->entries[i].max_slots;
    for (size_t i = 0; i < list->count; i++) {
        struct machine *machine = &table->machines[table->facts[list->entries[i].host].same_as];
        machine->max_slots = MAX(machine->max_slots, machine->turn);
        machine->turn = 0;
    }
}

static int distribute_by_lists(const struct table *table, struct assignment assignments[],
                               struct pin_error *err)
{
    const struct job *job = table->job;
    struct distributor common = {0}, own = {0};
    size_t rank = 0;
    int result = 0;
    note_max_slots(table, &job->entries);
    for (size_t i = 0; i < job->nsegments && result == 0; i++) {
        const struct segment *segment = &job->segments[i];
        struct distributor *distributor = segment->hosts.count ? &own : &common;
        bool resumes = distributor == &common && common.segment;
        note_max_slots(table, &segment->hosts);
        if (!resumes || !distributed_alike(job, common.segment, segment)) {
            distributor_start(distributor, table, i);
            if (resumes)
                distributor_skip_used(distributor, table);
        }
        for (size_t n = 0; n < table->counts[i] && result == 0; n++, rank++) {
            if (!distributor_next(distributor, table, &assignments[rank].machine))
                result = pin_fail(err, PIN_INVALID,
                                  "the hosts' max_slots leave no room for rank %zu; "
                                  "ask for fewer ranks, or add hosts",
                                  rank);
        }
    }
    distributor_clear(&common);
    distributor_clear(&own);
    return result;
}

static int distribute_by_locations(const struct table *table, struct assignment assignments[],
                                   size_t size, struct pin_error *err)
{
    const struct job *job = table->job;
    if (size > job->nlocations)
        return pin_fail(err, PIN_INVALID,
                        "the job has %zu ranks, but the rank file ends at rank %zu; "
                        "add a line for each rank",
                        size, job->nlocations - 1);
    for (size_t rank = 0; rank < size; rank++)
        assignments[rank].machine = table->facts[job->locations[rank].host].same_as;
    return 0;
}

static size_t ranks_of_round(const struct table *table, const struct segment *segment)
{
    struct distributor distributor;
    size_t count = distributor_list_turns(&distributor, table, segment);
    if (may_outgrow_slots(table->job, segment))
        count = distributor_allow_for_width(&distributor, table, &segment->group, 0);
    distributor_clear(&distributor);
    return count;
}

/* Fills table->counts, and returns their sum. */
static size_t count_ranks(const struct table *table)
{
    const struct job *job = table->job;
    size_t total = 0;
    for (size_t i = 0; i < job->nsegments; i++)
        total += table->counts[i] = job->segments[i].group.nranks;
    for (size_t i = 0; i < job->nsegments && total <= JOB_MAX_RANKS; i++) {
        if (table->counts[i])
            continue;
        if (job->nlocations)
            table->counts[i] = job->nlocations > total ? job->nlocations - total : 1;
        else
            table->counts[i] = ranks_of_round(table, &job->segments[i]);
        total += table->counts[i];
    }
    return total;
}

struct assignment *distribute_ranks(const struct job *job, const struct host_facts facts[],
                                    size_t *size, struct pin_error *err)
{
    struct table table = {job, facts, xcalloc(job->hosts.count, sizeof *table.machines),
                          xcalloc(job->nsegments, sizeof *table.counts)};
    struct assignment *assignments = NULL;
    *size = count_ranks(&table);
    if (*size > JOB_MAX_RANKS) {
        pin_fail(err, PIN_INVALID, "the job has %zu ranks, and the most is %d; give a smaller -n",
                 *size, JOB_MAX_RANKS);
        goto done;
    }
    assignments = xcalloc(*size, sizeof *assignments);
    for (size_t i = 0, rank = 0; i < job->nsegments; i++) {
        for (size_t n = 0; n < table.counts[i]; n++)
            assignments[rank++].segment = i;
    }
    if (job->nlocations ? distribute_by_locations(&table, assignments, *size, err)
                        : distribute_by_lists(&table, assignments, err)) {
        free(assignments);
        assignments = NULL;
    }
done:
    free(table.machines);
    free(table.counts);
    return assignments;
}
