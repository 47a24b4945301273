#include "launcher/head/pipeline_watch.h"

enum { SOON_MS = 250, SELDOM_MS = 8000, MS_PER_MS_OF_SEARCH = 200 };

/* The time between searches doubles, as a pipeline's jobs mostly start together. */
static int64_t next_search(const struct pipeline_watch *watch)
{
    int64_t interval = MIN(watch->searched - watch->began, SELDOM_MS);
    interval = MAX(interval, watch->cost * MS_PER_MS_OF_SEARCH);
    return watch->searched + MAX(interval, SOON_MS * (1 + (int64_t)watch->ahead));
}

/* A job that does not wait may only be starting, so it has to be seen twice. */
static void look(void *context)
{
    struct pipeline_watch *watch = context;
    struct pipeline_partner before = watch->partner;
    int64_t now = pin_now();
    if (now >= next_search(watch) || (before.pid && !pipeline_is_waiting(before.pid))) {
        watch->partner = pipeline_find_partner();
        watch->searched = pin_now();
        watch->cost = watch->searched - now;
    }
    if (before.pid && !before.waits && watch->partner.pid && !watch->partner.waits)
        watch->found(watch->context, watch->partner.pid);
    else if (watch->partner.pid)
        timer_start(watch->timer, SOON_MS);
    else
        timer_start_at(watch->timer, MIN(next_search(watch), pin_now() + SELDOM_MS));
}

void pipeline_watch_start(struct pipeline_watch *watch, struct event_base *base)
{
    watch->mark = pipeline_show_waiting();
    watch->began = watch->searched = pin_now();
    watch->timer = timer_new(base, look, watch);
    timer_start(watch->timer, SOON_MS);
}

void pipeline_watch_stop(struct pipeline_watch *watch)
{
    if (watch->timer)
        pin_close(&watch->mark);
    event_drop(&watch->timer);
}
