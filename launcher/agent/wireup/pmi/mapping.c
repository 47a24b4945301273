#include "launcher/agent/wireup/pmi/mapping.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/util/loop.h"

enum { MAX_MAPPING = 900 };

struct block {
    size_t first, hosts, each;
};

struct blocks {
    struct block *items;
    size_t count;
};

/* Counts the consecutive ranks on a host from the run *next on, and moves past them. */
static size_t count_ranks_on(const struct layout *layout, size_t *next, size_t node_id)
{
    size_t count = 0;
    for (; *next < layout->nruns && layout->runs[*next].node_id == node_id; ++*next)
        count += layout->runs[*next].count;
    return count;
}

static struct blocks list_blocks(const struct layout *layout)
{
    struct blocks blocks = {0};
    for (size_t next = 0; next < layout->nruns;) {
        struct block block = {.first = layout->runs[next].node_id, .hosts = 1};
        block.each = count_ranks_on(layout, &next, block.first);
        for (size_t ahead = next;
             count_ranks_on(layout, &ahead, block.first + block.hosts) == block.each; next = ahead)
            block.hosts++;
        blocks.items = xgrow(blocks.items, blocks.count, sizeof *blocks.items);
        blocks.items[blocks.count++] = block;
    }
    return blocks;
}

static char *format(const struct block blocks[], size_t count)
{
    struct evbuffer *text = must(evbuffer_new());
    evbuffer_add_printf(text, "(vector");
    for (size_t i = 0; i < count && evbuffer_get_length(text) < MAX_MAPPING; i++)
        evbuffer_add_printf(text, ",(%zu,%zu,%zu)", blocks[i].first, blocks[i].hosts,
                            blocks[i].each);
    size_t length = evbuffer_get_length(text);
    char *mapping = length < MAX_MAPPING ? xformat("%.*s)", (int)length, buffer_bytes(text)) : NULL;
    evbuffer_free(text);
    return mapping;
}

char *mapping_spell_out(const struct layout *layout)
{
    struct blocks blocks = list_blocks(layout);
    char *mapping = format(blocks.items, blocks.count);
    free(blocks.items);
    return mapping;
}

/* Whether the first `count` blocks, read again and again, give every rank its host. */
static bool repeats(const struct layout *layout, const struct block blocks[], size_t count)
{
    const struct block *block = blocks;
    size_t within = 0;
    for (const struct run *run = layout->runs; run < layout->runs + layout->nruns; run++) {
        for (size_t i = 0; i < run->count; i++) {
            if (block->first + within / block->each != run->node_id)
                return false;
            if (++within < block->hosts * block->each)
                continue;
            within = 0;
            block = block + 1 < blocks + count ? block + 1 : blocks;
        }
    }
    return true;
}

char *mapping_of_pattern(const struct layout *layout)
{
    struct blocks blocks = list_blocks(layout);
    size_t count = 1, most = MIN(blocks.count, MAX_MAPPING / strlen(",(0,1,1)"));
    while (count <= most && !repeats(layout, blocks.items, count))
        count++;
    char *mapping = count <= most ? format(blocks.items, count) : NULL;
    free(blocks.items);
    return mapping;
}
