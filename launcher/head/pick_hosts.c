#include "launcher/head/pick_hosts.h"

#include <stdlib.h>

/* Sizes are in ranks. */
struct candidate {
    size_t host;
    size_t slots; /* as the host list has them; 0 for no limit */
    size_t room[2];
};
enum { NOW, WHEN_EMPTY };

/* What the segments on the job's own list ask for. */
struct need {
    size_t nranks; /* 0: as many as fit */
    const struct segment *widest;
};

static struct need need_of(const struct job *job)
{
    struct need need = {0};
    bool open_ended = false;
    for (const struct segment *segment = job->segments; segment < job->segments + job->nsegments;
         segment++) {
        if (segment->hosts.count > 0)
            continue;
        need.nranks += segment->group.nranks;
        open_ended |= segment->group.nranks == 0;
        if (!need.widest || segment->group.width > need.widest->group.width)
            need.widest = segment;
    }
    return (struct need){open_ended ? 0 : need.nranks, need.widest};
}

static size_t room_in(size_t cores, const struct pin_shape *shape, const struct segment *segment,
                      size_t slots)
{
    const struct dist_rule *rule = &segment->distribution;
    size_t threads_a_core =
        MAX(shape->count[PIN_LEVEL_THREAD] / MAX(shape->count[PIN_LEVEL_CORE], 1), 1);
    size_t width = MAX(segment->group.width, 1);
    if (segment->group.unit == PIN_UNIT_THREAD_AS_CORE)
        width = howmany(width, threads_a_core);
    size_t room = (segment->group.unit == PIN_UNIT_THREAD ? cores * threads_a_core : cores) / width;
    if (!rule->quota)
        return slots ? MIN(room, slots) : room;
    size_t quota = rule->quota * (rule->per == PIN_LEVEL_MACHINE ? 1 : shape->count[rule->per]);
    return room >= quota ? quota : 0;
}

/* A daemon from before claims of memory tells of none, and will refuse one itself. */
struct pin_memory pick_hosts_read_memory(json_object *survey)
{
    json_object *memory = pin_get(survey, "memory");
    if (!memory)
        return (struct pin_memory){INT64_MAX, INT64_MAX};
    return (struct pin_memory){pin_get_int(memory, "total", INT64_MAX, NULL),
                               pin_get_int(memory, "available", INT64_MAX, NULL)};
}

static size_t room_in_memory(size_t room, int64_t bytes, const struct job *job)
{
    return job->mem_per_rank ? MIN(room, (uint64_t)bytes / job->mem_per_rank) : room;
}

static int roomiest_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    for (int when = NOW; when <= WHEN_EMPTY; when++) {
        if (a->room[when] != b->room[when])
            return a->room[when] > b->room[when] ? -1 : 1;
    }
    return a->host < b->host ? -1 : 1;
}

/* One a host, with no room on those that are not on the list. */
static struct candidate *rank_hosts(const struct job *job, const struct host_list *offered,
                                    const struct host_facts facts[], const size_t free_cores[],
                                    const struct segment *segment)
{
    struct candidate *all = xcalloc(job->hosts.count, sizeof *all);
    for (size_t i = 0; i < offered->count; i++) {
        const struct host_entry *entry = &offered->entries[i];
        size_t host = facts[entry->host].same_as;
        const struct pin_shape *shape = &facts[host].shape;
        struct candidate *candidate = &all[host];
        candidate->host = host;
        candidate->slots += entry->slots ? entry->slots : entry->max_slots;
        candidate->room[NOW] =
            room_in_memory(room_in(free_cores[host], shape, segment, candidate->slots),
                           facts[host].memory.available, job);
        candidate->room[WHEN_EMPTY] =
            room_in_memory(room_in(shape->count[PIN_LEVEL_CORE], shape, segment, candidate->slots),
                           facts[host].memory.total, job);
    }
    qsort(all, job->hosts.count, sizeof *all, roomiest_first);
    return all;
}

/* Returns how many ranks found room. */
static size_t fill(struct job *job, const struct candidate all[], int when, size_t nranks)
{
    size_t placed = 0, wanted = nranks ? nranks : SIZE_MAX;
    job->entries.count = 0;
    for (size_t i = 0; i < job->hosts.count && placed < wanted; i++) {
        size_t slots = MIN(all[i].room[when], wanted - placed);
        if (slots > 0)
            job->entries.entries[job->entries.count++] = (struct host_entry){all[i].host, slots, 0};
        placed += slots;
    }
    return placed;
}

int pick_hosts(struct job *job, const struct host_list *offered, const struct host_facts facts[],
               const size_t free_cores[], struct pin_error *err)
{
    struct need need = need_of(job);
    if (!need.widest || job->nlocations > 0)
        return pin_fail(
            err, PIN_INVALID,
            "--pick-hosts has nothing to pick, as every rank has its host; give one list "
            "of hosts for the job");
    struct candidate *all = rank_hosts(job, offered, facts, free_cores, need.widest);
    size_t placed = fill(job, all, NOW, need.nranks);
    if (placed < MAX(need.nranks, 1))
        placed = fill(job, all, WHEN_EMPTY, need.nranks);
    free(all);
    /* The hosts are oversubscribed evenly, if they must be. */
    for (size_t i = 0; placed > 0 && placed + i < need.nranks; i++)
        job->entries.entries[i % job->entries.count].slots++;
    if (placed == 0)
        return pin_fail(err, PIN_INVALID,
                        "--pick-hosts found no host that answers and can hold its ranks; see "
                        "'pinctl status --hosts'");
    return 0;
}

struct pick_room pick_hosts_count_room(const struct job *job, const struct host_facts facts[],
                                       const size_t free_cores[])
{
    struct need need = need_of(job);
    struct pick_room room = {.wanted = need.nranks};
    struct candidate *all = rank_hosts(job, &job->entries, facts, free_cores, need.widest);
    for (size_t i = 0; i < job->hosts.count; i++) {
        room.now += all[i].room[NOW];
        room.when_empty += all[i].room[WHEN_EMPTY];
        room.on_largest = MAX(room.on_largest, all[i].room[WHEN_EMPTY]);
    }
    free(all);
    return room;
}

static size_t room_now(const struct job *job, const struct candidate all[], size_t host)
{
    for (size_t i = 0; i < job->hosts.count; i++) {
        if (all[i].host == host && all[i].room[NOW] > 0)
            return all[i].room[NOW];
    }
    return 0;
}

bool pick_other_hosts(struct job *job, const struct host_list *offered,
                      const struct host_facts facts[], const size_t free_cores[])
{
    struct need need = need_of(job);
    if (!need.widest)
        return false;
    struct candidate *all = rank_hosts(job, offered, facts, free_cores, need.widest);
    size_t room = 0;
    for (size_t i = 0; i < job->hosts.count; i++)
        room += all[i].room[NOW];
    bool has_to_wait = false;
    for (size_t i = 0; !has_to_wait && i < job->entries.count; i++) {
        const struct host_entry *entry = &job->entries.entries[i];
        has_to_wait = room_now(job, all, entry->host) < entry->slots;
    }
    bool moves = has_to_wait && room >= MAX(need.nranks, 1);
    if (moves)
        fill(job, all, NOW, need.nranks);
    free(all);
    return moves;
}
