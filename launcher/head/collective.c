#include "launcher/head/collective.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_BYTES = 512 << 20 };

/* The hosts that have come from one world. */
struct party {
    size_t world;
    hwloc_bitmap_t hosts;
    size_t nhosts;
    bool is_whole_world;
};

struct collective {
    char *tag;
    struct party *parties;
    size_t nparties, nfull;
    struct evbuffer *body;
    struct collective *next;
};

static void remove_first(struct collective **list)
{
    struct collective *first = *list;
    *list = first->next;
    for (size_t i = 0; i < first->nparties; i++)
        hwloc_bitmap_free(first->parties[i].hosts);
    free(first->parties);
    free(first->tag);
    evbuffer_free(first->body);
    free(first);
}

static struct collective *create(const char *tag)
{
    struct collective *collective = xcalloc(1, sizeof *collective);
    *collective = (struct collective){.tag = xstrdup(tag), .body = must(evbuffer_new())};
    evbuffer_add(collective->body, tag, strlen(tag) + 1);
    return collective;
}

static struct party *party_of(const struct collective *collective, size_t world)
{
    for (size_t i = 0; i < collective->nparties; i++) {
        if (collective->parties[i].world == world)
            return &collective->parties[i];
    }
    return NULL;
}

static struct party *add_party(struct collective *collective, size_t world)
{
    collective->parties = xgrow(collective->parties, collective->nparties, sizeof(struct party));
    struct party *party = &collective->parties[collective->nparties++];
    *party = (struct party){.world = world, .hosts = must(hwloc_bitmap_alloc())};
    return party;
}

static size_t count_worlds(const char *tag)
{
    return MAX(strtoul(tag, NULL, 10), 1);
}

static bool awaits(const struct collective *collective, size_t world, const struct frame *frame)
{
    if (strcmp(collective->tag, frame->body) != 0)
        return false;
    const struct party *party = party_of(collective, world);
    return party ? !hwloc_bitmap_isset(party->hosts, frame->host)
                 : collective->nparties < count_worlds(collective->tag);
}

static void tell(const struct party *party, const struct world_trees *world_trees,
                 struct frame result)
{
    if (party->is_whole_world) {
        world_trees_send(world_trees, party->world, &result);
        return;
    }
    PIN_FOREACH (host, party->hosts) {
        result.host = (uint32_t)host;
        world_trees_send(world_trees, party->world, &result);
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
    struct collective **list = &all->under_way;
    while (*list && !awaits(*list, plan->world_info.world, frame))
        list = &(*list)->next;
    if (!*list)
        *list = create(tag);
    struct collective *collective = *list;
    struct party *party = party_of(collective, plan->world_info.world)
                              ?: add_party(collective, plan->world_info.world);
    hwloc_bitmap_set(party->hosts, frame->host);
    party->is_whole_world = ++party->nhosts == plan->nparts;
    evbuffer_add(collective->body, tag + tag_size, frame->length - tag_size);
    if (party->nhosts < frame->arg || ++collective->nfull < count_worlds(tag))
        return 0;
    struct frame result = {FRAME_COLLECTED, ALL_HOSTS, ++all->ncompleted,
                           .body = buffer_bytes(collective->body),
                           .length = evbuffer_get_length(collective->body)};
    for (size_t i = 0; i < collective->nparties; i++)
        tell(&collective->parties[i], world_trees, result);
    all->bytes -= result.length - tag_size;
    remove_first(list);
    return 0;
}

void collectives_clear(struct collectives *all)
{
    while (all->under_way)
        remove_first(&all->under_way);
}
