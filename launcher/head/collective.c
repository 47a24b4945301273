#include "launcher/head/collective.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_BYTES = 512 << 20 };

/* The hosts of one world that have entered a collective. */
struct group {
    size_t world;
    hwloc_bitmap_t hosts;
    size_t nhosts;
    bool is_whole_world;
};

struct collective {
    char *tag;
    struct group *groups;
    size_t ngroups, ncomplete;
    struct evbuffer *body;
    struct collective *next;
};

static void remove_first(struct collective **list)
{
    struct collective *first = *list;
    *list = first->next;
    for (size_t i = 0; i < first->ngroups; i++)
        hwloc_bitmap_free(first->groups[i].hosts);
    free(first->groups);
    free(first->tag);
    evbuffer_free(first->body);
    free(first);
}

static struct group *group_of(const struct collective *collective, size_t world)
{
    for (size_t i = 0; i < collective->ngroups; i++) {
        if (collective->groups[i].world == world)
            return &collective->groups[i];
    }
    return NULL;
}

static struct group *add_group(struct collective *collective, size_t world)
{
    collective->groups = xgrow(collective->groups, collective->ngroups, sizeof(struct group));
    struct group *group = &collective->groups[collective->ngroups++];
    *group = (struct group){.world = world, .hosts = must(hwloc_bitmap_alloc())};
    return group;
}

static size_t count_worlds(const char *tag)
{
    return MAX(strtoul(tag, NULL, 10), 1);
}

static bool is_waiting_for(const struct collective *collective, size_t world,
                           const struct frame *frame)
{
    if (strcmp(collective->tag, frame->body) != 0)
        return false;
    const struct group *group = group_of(collective, world);
    return group ? !hwloc_bitmap_isset(group->hosts, frame->host)
                 : collective->ngroups < count_worlds(collective->tag);
}

static void send_result(const struct group *group, const struct world_trees *world_trees,
                        struct frame result)
{
    if (group->is_whole_world) {
        world_trees_send(world_trees, group->world, &result);
        return;
    }
    PIN_FOREACH (host, group->hosts) {
        result.host = (uint32_t)host;
        world_trees_send(world_trees, group->world, &result);
    }
}

int collectives_join(struct collectives *all, const struct world_trees *world_trees,
                     const struct plan *plan, const struct frame *frame, struct pin_error *err)
{
    const char *tag = frame->body;
    size_t tag_size = strnlen(tag, frame->length) + 1;
    if (tag_size > frame->length)
        return 0;
    if (all->bytes + frame->length - tag_size > MAX_BYTES)
        return pin_fail(err, PIN_INVALID,
                        "the ranks bring more than %d MiB to their barriers and fences, the most "
                        "that pinrun passes on; run fewer ranks",
                        MAX_BYTES >> 20);
    all->bytes += frame->length - tag_size;
    size_t world = plan->world_info.world;
    struct collective **list = &all->under_way;
    while (*list && !is_waiting_for(*list, world, frame))
        list = &(*list)->next;
    if (!*list) {
        *list = xcalloc(1, sizeof **list);
        **list = (struct collective){.tag = xstrdup(tag), .body = must(evbuffer_new())};
        evbuffer_add((*list)->body, tag, tag_size);
    }
    struct collective *collective = *list;
    struct group *group = group_of(collective, world) ?: add_group(collective, world);
    hwloc_bitmap_set(group->hosts, frame->host);
    group->is_whole_world = ++group->nhosts == plan->nparts;
    evbuffer_add(collective->body, tag + tag_size, frame->length - tag_size);
    if (group->nhosts < frame->arg || ++collective->ncomplete < count_worlds(tag))
        return 0;
    struct frame result = {FRAME_COLLECTED, ALL_HOSTS, ++all->ncompleted,
                           .body = buffer_bytes(collective->body),
                           .length = evbuffer_get_length(collective->body)};
    for (size_t i = 0; i < collective->ngroups; i++)
        send_result(&collective->groups[i], world_trees, result);
    all->bytes -= result.length - tag_size;
    remove_first(list);
    return 0;
}

void collectives_clear(struct collectives *all)
{
    while (all->under_way)
        remove_first(&all->under_way);
}
