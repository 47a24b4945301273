#include "launcher/head/repick.h"

#include <stdlib.h>

#include "launcher/head/pick_hosts.h"

enum { LEAST_INTERVAL_MS = 400, MOST_INTERVAL_MS = 5000 };

/* A job that moves can lose the race for the cores, and its old place too. */
enum { MOST_PICKS = 16 };

/* At random, or jobs that wait together would all go to the same host. */
static void survey_later(const struct repick *repick)
{
    char token[8];
    pin_random_token(token, sizeof token);
    int64_t mean = MIN(LEAST_INTERVAL_MS + (pin_now() - repick->began) / 100, MOST_INTERVAL_MS);
    timer_start(repick->timer, mean / 4 + strtol(token, NULL, 16) % (mean * 3 / 2));
}

static void pick(struct repick *repick)
{
    const struct discovery *discovery = &repick->world->discovery;
    bool has_changed =
        repick->npicks < MOST_PICKS && pick_other_hosts(repick->world->job, &discovery->offered,
                                                        discovery->facts, repick->free_cores);
    for (size_t host = 0; host < repick->world->job->hosts.count; host++)
        repick->free_cores[host] = 0;
    repick->npicks += has_changed;
    if (has_changed)
        repick->picked(repick->context);
}

static void survey(void *context)
{
    struct repick *repick = context;
    const struct discovery *discovery = &repick->world->discovery;
    if (repick->world->ending->state.stage != STAGE_BEFORE_LAUNCH || repick->npicks == MOST_PICKS)
        return;
    if (repick->nasked > 0) /* those are slow, so it does without them */
        pick(repick);
    for (uint32_t host = 0; host < repick->world->job->hosts.count; host++) {
        if (repick->is_asked[host] || discovery->hosts[host].lost ||
            discovery->facts[host].same_as != host)
            continue;
        repick->is_asked[host] = true;
        repick->nasked++;
        tree_send(repick->world->tree, &(struct frame){.type = FRAME_SURVEY, .host = host});
    }
    survey_later(repick);
}

void repick_start(struct repick *repick)
{
    size_t nhosts = repick->world->job->hosts.count;
    repick->free_cores = xcalloc(nhosts, sizeof *repick->free_cores);
    repick->is_asked = xcalloc(nhosts, sizeof *repick->is_asked);
    repick->began = pin_now();
    repick->timer = timer_new(repick->world->base, survey, repick);
    survey_later(repick);
}

void repick_stop(struct repick *repick)
{
    event_drop(&repick->timer);
    free(repick->free_cores);
    free(repick->is_asked);
    *repick = (struct repick){0};
}

void repick_receive(struct repick *repick, const struct frame *frame)
{
    if (!repick->timer || (frame->type != FRAME_SURVEYED && frame->type != FRAME_LOST))
        return;
    repick->free_cores[frame->host] =
        (size_t)pin_get_int(frame->json, "free_cores", PIN_MAX_CPUS, NULL);
    if (frame->type == FRAME_SURVEYED)
        repick->world->discovery.facts[frame->host].memory = pick_hosts_read_memory(frame->json);
    if (!repick->is_asked[frame->host])
        return;
    repick->is_asked[frame->host] = false;
    if (--repick->nasked == 0)
        pick(repick);
}
