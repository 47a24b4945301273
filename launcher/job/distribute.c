#include "launcher/job/distribute.h"

#include <stdlib.h>
#include <string.h>

/* The ranks that a machine takes at one place in the list, in each round. */
struct block {
    size_t machine;
    size_t ranks;
};

/* Gives the machine of each next rank. A round goes through `blocks` until each has had its ranks.
 * DIST_BY_HOST takes one rank from each, and keeps only those that have more, so the work is
 * linear. */
struct cursor {
    const struct segment *segment; /* the first that it is for */
    struct block *blocks;
    size_t nblocks;
    struct block *pending; /* what is left of them in this round */
    size_t npending, at, kept;
};

struct machine {
    size_t ranks;
    size_t max_slots;   /* 0 for no limit */
    size_t scratch;     /* 0 between uses */
    size_t slots, room; /* for shorten_for_width() */
};

struct context {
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
 * guess moves ranks to other hosts, but does not reduce their number. */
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

/* A rank for each core, unless a CPU quota would throttle so many. */
static size_t ranks_by_default(const struct pin_group *group, const struct host_facts *facts)
{
    size_t width = group->width_is_guess ? 1 : MAX(group->width, 1);
    size_t ranks = ranks_to_fill(group, width, &facts->shape);
    return facts->quota && !group->nnamed ? MIN(ranks, MAX(facts->quota / width, 1)) : ranks;
}

static size_t ranks_of_entry(const struct context *context, const struct segment *segment,
                             const struct host_entry *entry)
{
    const struct host_facts *facts = &context->facts[context->facts[entry->host].same_as];
    const struct pin_shape *shape = &facts->shape;
    const struct dist_rule *rule = &segment->distribution;
    const struct pin_group *group = &segment->group;
    if (rule->quota && rule->per >= PIN_LEVEL_CORE && group->pool.numbers)
        return rule->quota * (size_t)hwloc_bitmap_weight(group->pool.numbers);
    if (rule->quota)
        return rule->quota * (rule->per == PIN_LEVEL_MACHINE ? 1 : MAX(shape->count[rule->per], 1));
    if (rule->order == DIST_ONE_BY_ENTRY)
        return 1;
    if (!entry->slots && counts_cores(context->job, segment))
        return ranks_by_default(group, facts);
    return MAX(entry->slots, 1);
}

/* Returns the ranks of one round. */
static size_t list_blocks(struct cursor *cursor, const struct context *context,
                          const struct segment *segment)
{
    const struct host_list *list = list_of(context->job, segment);
    bool by_cores = counts_cores(context->job, segment);
    size_t total = 0;
    *cursor =
        (struct cursor){.segment = segment, .blocks = xcalloc(list->count, sizeof(struct block))};
    for (size_t i = 0; i < list->count; i++) {
        const struct host_entry *entry = &list->entries[i];
        size_t machine = context->facts[entry->host].same_as;
        size_t *block = &context->machines[machine].scratch; /* its latest, counted from 1 */
        if (*block && (segment->distribution.quota || (by_cores && !entry->slots)))
            continue;
        if (!*block || segment->distribution.order != DIST_BY_HOST) {
            cursor->blocks[cursor->nblocks].machine = machine;
            *block = ++cursor->nblocks;
        }
        size_t ranks = ranks_of_entry(context, segment, entry);
        cursor->blocks[*block - 1].ranks += ranks;
        total += ranks;
    }
    for (size_t i = 0; i < cursor->nblocks; i++)
        context->machines[cursor->blocks[i].machine].scratch = 0;
    return total;
}

/* Slots count ranks where the host's CPUs hold that many, and otherwise they count CPUs. */
static size_t ranks_in_slots(const struct context *context, size_t machine,
                             const struct pin_group *group, size_t width)
{
    const struct pin_shape *shape = &context->facts[machine].shape;
    size_t slots = context->machines[machine].slots, cpus = batch_cpus_of(context->job, machine);
    size_t room = slots;
    if (cpus)
        room = cpus / width;
    else if (shape->count[PIN_LEVEL_CORE])
        room = ranks_to_fill(group, width, shape);
    return slots <= room ? slots : MAX((cpus ?: slots) / width, 1);
}

/* Sets each machine's `room` for ranks of this width, and returns the sum. */
static size_t measure_room(const struct cursor *cursor, const struct context *context,
                           const struct pin_group *group, size_t width)
{
    size_t total = 0;
    for (size_t i = 0; i < cursor->nblocks; i++)
        context->machines[cursor->blocks[i].machine].room = 0;
    for (size_t i = 0; i < cursor->nblocks; i++) {
        size_t machine = cursor->blocks[i].machine;
        if (context->machines[machine].room)
            continue;
        context->machines[machine].room = ranks_in_slots(context, machine, group, width);
        total += context->machines[machine].room;
    }
    return total;
}

/* Shortens the blocks so that a host gets no more wide ranks than it has CPUs for. If `nranks` of
 * them do not fit anyway, they count as the greatest width at which they do. Returns a round's
 * ranks. */
static size_t shorten_for_width(struct cursor *cursor, const struct context *context,
                                const struct pin_group *group, size_t nranks)
{
    size_t width = group->width, total = 0;
    for (size_t i = 0; i < cursor->nblocks; i++)
        context->machines[cursor->blocks[i].machine].slots = 0;
    for (size_t i = 0; i < cursor->nblocks; i++)
        context->machines[cursor->blocks[i].machine].slots += cursor->blocks[i].ranks;
    for (size_t fits = 1; fits < width;) {
        size_t middle = (fits + width + 1) / 2;
        if (measure_room(cursor, context, group, middle) >= nranks)
            fits = middle;
        else
            width = middle - 1;
    }
    measure_room(cursor, context, group, width);
    for (struct block *block = cursor->blocks; block < cursor->blocks + cursor->nblocks; block++) {
        size_t *room = &context->machines[block->machine].room;
        block->ranks = width > 1 ? MIN(block->ranks, *room) : block->ranks;
        *room -= MIN(block->ranks, *room);
        total += block->ranks;
    }
    return total;
}

static void cursor_clear(struct cursor *cursor)
{
    free(cursor->blocks);
    free(cursor->pending);
    *cursor = (struct cursor){0};
}

/* No entry has a count, and no name repeats. */
static bool has_no_counts(const struct context *context, const struct host_list *list)
{
    size_t seen = 0;
    for (; seen < list->count; seen++) {
        const struct host_entry *entry = &list->entries[seen];
        if (entry->slots || context->machines[entry->host].scratch)
            break;
        context->machines[entry->host].scratch = 1;
    }
    for (size_t i = 0; i < seen; i++)
        context->machines[list->entries[i].host].scratch = 0;
    return seen == list->count;
}

/* Segments on the job's hosts go on where the one before stopped, if their rules are the same. */
static bool distributed_alike(const struct job *job, const struct segment *a,
                              const struct segment *b)
{
    return a->distribution.order == b->distribution.order &&
           a->distribution.quota == b->distribution.quota &&
           a->distribution.per == b->distribution.per &&
           counts_cores(job, a) == counts_cores(job, b);
}

/* The ranks of this segment and of those that go on after it, and the segment with the widest. */
static size_t ranks_of_run(const struct context *context, size_t first,
                           const struct segment **widest)
{
    const struct job *job = context->job;
    *widest = &job->segments[first];
    size_t total = context->counts[first];
    for (size_t i = first + 1; i < job->nsegments && !job->segments[first].hosts.count; i++) {
        if (job->segments[i].hosts.count)
            continue;
        if (!distributed_alike(job, &job->segments[first], &job->segments[i]))
            break;
        total += context->counts[i];
        if (job->segments[i].group.width > (*widest)->group.width)
            *widest = &job->segments[i];
    }
    return total;
}

static void cursor_start(struct cursor *cursor, const struct context *context, size_t index)
{
    const struct segment *segment = &context->job->segments[index], *widest;
    cursor_clear(cursor);
    list_blocks(cursor, context, segment);
    cursor->pending = xcalloc(cursor->nblocks, sizeof *cursor->pending);
    size_t total = ranks_of_run(context, index, &widest);
    if (may_outgrow_slots(context->job, widest))
        shorten_for_width(cursor, context, &widest->group, total);
    if (segment->distribution.order != DIST_FILLING || segment->distribution.quota ||
        counts_cores(context->job, segment) ||
        !has_no_counts(context, list_of(context->job, segment)))
        return;
    for (size_t i = 0; i < cursor->nblocks; i++)
        cursor->blocks[i].ranks = total / cursor->nblocks + (i < total % cursor->nblocks);
}

static bool has_room(const struct machine *machine)
{
    return !machine->max_slots || machine->ranks < machine->max_slots;
}

static void begin_round(struct cursor *cursor, const struct context *context)
{
    cursor->npending = 0;
    for (size_t i = 0; i < cursor->nblocks; i++) {
        if (has_room(&context->machines[cursor->blocks[i].machine]))
            cursor->blocks[cursor->npending++] = cursor->blocks[i];
    }
    cursor->nblocks = cursor->npending;
    memcpy(cursor->pending, cursor->blocks, cursor->nblocks * sizeof *cursor->blocks);
}

/* A segment with a rule of its own starts past the hosts that the earlier ones have used. */
static void skip_used_hosts(struct cursor *cursor, const struct context *context)
{
    begin_round(cursor, context);
    while (cursor->at < cursor->npending &&
           context->machines[cursor->pending[cursor->at].machine].ranks)
        cursor->at++;
}

/* False once every machine is at its max_slots. */
static bool cursor_next(struct cursor *cursor, const struct context *context, size_t *machine)
{
    while (cursor->nblocks) {
        if (cursor->at == cursor->npending) {
            cursor->npending = cursor->kept;
            cursor->at = cursor->kept = 0;
            if (!cursor->npending)
                begin_round(cursor, context);
            continue;
        }
        struct block *block = &cursor->pending[cursor->at];
        if (!block->ranks || !has_room(&context->machines[block->machine])) {
            cursor->at++;
            continue;
        }
        *machine = block->machine;
        context->machines[*machine].ranks++;
        block->ranks--;
        if (block->ranks && cursor->segment->distribution.order == DIST_BY_HOST)
            cursor->pending[cursor->kept++] = cursor->pending[cursor->at++];
        return true;
    }
    return false;
}

/* Within a list a machine's max_slots add up; of several lists, the highest counts. */
static void note_max_slots(const struct context *context, const struct host_list *list)
{
    for (size_t i = 0; i < list->count; i++)
        context->machines[context->facts[list->entries[i].host].same_as].scratch +=
            list->entries[i].max_slots;
    for (size_t i = 0; i < list->count; i++) {
        struct machine *machine = &context->machines[context->facts[list->entries[i].host].same_as];
        machine->max_slots = MAX(machine->max_slots, machine->scratch);
        machine->scratch = 0;
    }
}

static int distribute_by_lists(const struct context *context, struct assignment assignments[],
                               struct pin_error *err)
{
    const struct job *job = context->job;
    struct cursor common = {0}, own = {0};
    size_t rank = 0;
    int result = 0;
    note_max_slots(context, &job->entries);
    for (size_t i = 0; i < job->nsegments && result == 0; i++) {
        const struct segment *segment = &job->segments[i];
        struct cursor *cursor = segment->hosts.count ? &own : &common;
        bool resumes = cursor == &common && common.segment;
        note_max_slots(context, &segment->hosts);
        if (!resumes || !distributed_alike(job, common.segment, segment)) {
            cursor_start(cursor, context, i);
            if (resumes)
                skip_used_hosts(cursor, context);
        }
        for (size_t n = 0; n < context->counts[i] && result == 0; n++, rank++) {
            if (!cursor_next(cursor, context, &assignments[rank].machine))
                result = pin_fail(err, PIN_INVALID,
                                  "the hosts' max_slots leave no room for rank %zu; "
                                  "ask for fewer ranks, or add hosts",
                                  rank);
        }
    }
    cursor_clear(&common);
    cursor_clear(&own);
    return result;
}

static int distribute_by_locations(const struct context *context, struct assignment assignments[],
                                   size_t size, struct pin_error *err)
{
    const struct job *job = context->job;
    if (size > job->nlocations)
        return pin_fail(err, PIN_INVALID,
                        "the job has %zu ranks, but the rank file ends at rank %zu; "
                        "add a line for each rank",
                        size, job->nlocations - 1);
    for (size_t rank = 0; rank < size; rank++)
        assignments[rank].machine = context->facts[job->locations[rank].host].same_as;
    return 0;
}

static size_t ranks_of_round(const struct context *context, const struct segment *segment)
{
    struct cursor cursor;
    size_t count = list_blocks(&cursor, context, segment);
    if (may_outgrow_slots(context->job, segment))
        count = shorten_for_width(&cursor, context, &segment->group, 0);
    cursor_clear(&cursor);
    return count;
}

/* Fills table->counts, and returns their sum. */
static size_t count_ranks(const struct context *context)
{
    const struct job *job = context->job;
    size_t total = 0;
    for (size_t i = 0; i < job->nsegments; i++) {
        context->counts[i] = job->segments[i].group.nranks;
        total += context->counts[i];
    }
    for (size_t i = 0; i < job->nsegments && total <= JOB_MAX_RANKS; i++) {
        if (context->counts[i])
            continue;
        if (job->nlocations)
            context->counts[i] = job->nlocations > total ? job->nlocations - total : 1;
        else
            context->counts[i] = ranks_of_round(context, &job->segments[i]);
        total += context->counts[i];
    }
    return total;
}

struct assignment *distribute_ranks(const struct job *job, const struct host_facts facts[],
                                    size_t *size, struct pin_error *err)
{
    struct context context = {job, facts, xcalloc(job->hosts.count, sizeof *context.machines),
                              xcalloc(job->nsegments, sizeof *context.counts)};
    struct assignment *assignments = NULL;
    *size = count_ranks(&context);
    if (*size > JOB_MAX_RANKS) {
        pin_fail(err, PIN_INVALID, "the job has %zu ranks, and the most is %d; give a smaller -n",
                 *size, JOB_MAX_RANKS);
        goto done;
    }
    assignments = xcalloc(*size, sizeof *assignments);
    for (size_t i = 0, rank = 0; i < job->nsegments; i++) {
        for (size_t n = 0; n < context.counts[i]; n++)
            assignments[rank++].segment = i;
    }
    if (job->nlocations ? distribute_by_locations(&context, assignments, *size, err)
                        : distribute_by_lists(&context, assignments, err)) {
        free(assignments);
        assignments = NULL;
    }
done:
    free(context.machines);
    free(context.counts);
    return assignments;
}
