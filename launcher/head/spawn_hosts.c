#include "launcher/head/spawn_hosts.h"

#include <stdlib.h>

struct candidate {
    size_t host;
    int64_t spare; /* INT64_MAX if the job has no rank there */
};

/* The least that they hold: a width that is only a guess may have shrunk. */
static size_t count_threads(const struct job *job, const struct planned_part *part,
                            const struct pin_shape *shape)
{
    size_t threads = 0, of_core = shape->count[PIN_LEVEL_THREAD] / shape->count[PIN_LEVEL_CORE];
    for (size_t i = 0; i < part->nranks && !job->floating; i++) {
        const struct pin_group *group = &job->segments[part->ranks[i].segment].group;
        size_t width = group->width_is_guess ? 1 : MAX(group->width, 1);
        threads += group->unit == PIN_UNIT_CORE ? width * of_core : width;
    }
    return threads;
}

void spawn_hosts_note(struct spawn_hosts *hosts, const struct discovery *other,
                      const struct plan *its_plan)
{
    hosts->spare = hosts->spare ?: must(json_object_new_object());
    for (size_t i = 0; i < its_plan->nparts; i++) {
        const struct planned_part *part = &its_plan->parts[i];
        const struct pin_shape *shape = &other->facts[part->host].shape;
        const char *name = other->job->hosts.items[part->host];
        if (shape->count[PIN_LEVEL_CORE] == 0)
            continue;
        json_object *before = pin_get(hosts->spare, name);
        int64_t spare =
            before ? json_object_get_int64(before) : (int64_t)shape->count[PIN_LEVEL_THREAD];
        spare -= (int64_t)count_threads(other->job, part, shape);
        pin_json_put(&hosts->spare, name, pin_json_int(spare));
        must(hosts->spare);
    }
}

static int likeliest_first(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->spare != b->spare)
        return a->spare > b->spare ? -1 : 1;
    return a->host < b->host ? -1 : 1;
}

static struct candidate *list_unasked(const struct spawn_hosts *hosts,
                                      const struct discovery *discovery, size_t *count)
{
    const struct strings *names = &discovery->job->hosts;
    struct candidate *all = xcalloc(names->count, sizeof *all);
    *count = 0;
    for (size_t host = 0; host < names->count; host++) {
        json_object *spare = pin_get(hosts->spare, names->items[host]);
        if (discovery->hosts[host].state == HOST_UNASKED && discovery->facts[host].same_as == host)
            all[(*count)++] =
                (struct candidate){host, spare ? json_object_get_int64(spare) : INT64_MAX};
    }
    qsort(all, *count, sizeof *all, likeliest_first);
    return all;
}

/* As many as would do if they were empty, and twice as many in each round, to bound the rounds. A
 * host that the job itself fills is needed only for its cores to be shared. */
static size_t count_next(const struct pick_room *room, const struct candidate all[], size_t count,
                         size_t nrounds)
{
    size_t nlikely = 0;
    while (nlikely < count && all[nlikely].spare > 0)
        nlikely++;
    size_t found = nlikely > 0 ? room->now : room->when_empty;
    if (found >= room->wanted || room->now >= room->wanted)
        return 0;
    size_t least = room->on_largest ? howmany(room->wanted - found, room->on_largest) : 1;
    return MIN(MAX(least, (size_t)1 << MIN(nrounds, 16)), nlikely ?: count);
}

void spawn_hosts_survey(struct spawn_hosts *hosts, struct discovery *discovery)
{
    size_t count, nnext = 0;
    struct candidate *all = list_unasked(hosts, discovery, &count);
    size_t *next = xcalloc(count, sizeof *next);
    for (size_t i = 0; i < count; i++) {
        if (discovery->hosts[all[i].host].started) /* the head's own, which is free to ask */
            next[nnext++] = all[i].host;
    }
    if (nnext == 0) {
        struct pick_room room = discovery_count_room(discovery);
        for (size_t most = count_next(&room, all, count, hosts->nrounds++); nnext < most; nnext++)
            next[nnext] = all[nnext].host;
    }
    discovery_survey(discovery, next, nnext);
    free(next);
    free(all);
}

void spawn_hosts_clear(struct spawn_hosts *hosts)
{
    json_object_put(hosts->spare);
}
