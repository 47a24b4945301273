#include "launcher/agent/setup/apps.h"

#include <stdlib.h>
#include <string.h>

#include "launcher/util/loop.h"

enum { MAX_TEXT = 4096 };

struct apps apps_count(const struct layout *layout, size_t nsegments)
{
    struct apps apps = {nsegments, xcalloc(nsegments, sizeof *apps.sizes),
                        xcalloc(nsegments, sizeof *apps.first_ranks)};
    for (const struct run *run = layout->runs; run < layout->runs + layout->nruns; run++) {
        if (run->segment >= nsegments)
            continue;
        if (apps.sizes[run->segment] == 0)
            apps.first_ranks[run->segment] = run->first;
        apps.sizes[run->segment] += run->count;
    }
    return apps;
}

void apps_clear(struct apps *apps)
{
    free(apps->sizes);
    free(apps->first_ranks);
    *apps = (struct apps){0};
}

static char *take_text(struct evbuffer *text)
{
    char *result = must(strndup(buffer_bytes(text), MIN(evbuffer_get_length(text), MAX_TEXT)));
    evbuffer_free(text);
    return result;
}

char *apps_list(const struct apps *apps, const size_t numbers[])
{
    struct evbuffer *text = must(evbuffer_new());
    for (size_t i = 0; i < apps->count && evbuffer_get_length(text) < MAX_TEXT; i++)
        evbuffer_add_printf(text, "%s%zu", i > 0 ? " " : "", numbers[i]);
    return take_text(text);
}

char *apps_command_line(const struct segment *segment, size_t first_word)
{
    const struct strings *argv = &segment->argv;
    struct evbuffer *text = must(evbuffer_new());
    for (size_t i = first_word; i < argv->count && evbuffer_get_length(text) < MAX_TEXT; i++)
        evbuffer_add_printf(text, "%s%s", i > first_word ? " " : "", argv->items[i]);
    return take_text(text);
}
