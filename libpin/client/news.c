#include "libpin/client/news.h"

#include "libpin/sys/locks.h"

static bool same_domains(const struct pin_placement *a, const struct pin_placement *b)
{
    for (size_t i = 0; i < a->nranks; i++) {
        if (!hwloc_bitmap_isequal(a->domains[i].cpus, b->domains[i].cpus))
            return false;
    }
    return true;
}

static int read_placement(struct pin_ask *ask, json_object *json, struct pin_placement *before)
{
    struct pin_placement other;
    if (pin_placement_from_json(&other, json, NULL) < 0)
        return -1;
    if (other.nranks == ask->placement.nranks && !same_domains(&other, &ask->placement)) {
        struct pin_placement old = ask->placement;
        ask->placement = other;
        other = before ? *before : old;
        if (before)
            *before = old;
    }
    pin_placement_clear(&other);
    return 0;
}

/* A daemon that has been restarted cannot reach the job's locks, and says what they should be. */
static int set_locks(const struct pin_ask *ask, json_object *locks)
{
    if (!locks)
        return 0;
    hwloc_bitmap_t firm = pin_get_set(locks, "firm", NULL),
                   spare = pin_get_set(locks, "spare", NULL);
    int result = firm && spare ? 0 : -1;
    if (result == 0)
        pin_locks_set_cpus(ask->reply.fds[PIN_FD_LOCKS], firm, spare);
    hwloc_bitmap_free(firm);
    hwloc_bitmap_free(spare);
    return result;
}

static enum pin_news read_news(struct pin_ask *ask, struct pin_reply *news,
                               struct pin_placement *before)
{
    if (set_locks(ask, pin_get(news->body, "locks")) < 0 ||
        read_placement(ask, pin_get(news->body, "placement"), before) < 0)
        return PIN_NEWS_LATER;
    json_object_put(ask->reply.body);
    ask->reply.body = json_object_get(news->body);
    ask->reply.connection = news->connection;
    news->connection = -1;
    ask->shared = pin_get_bool(news->body, "shared", NULL);
    ask->gives_way = pin_get_bool(news->body, "gives_way", NULL);
    ask->reason = pin_get_text(news->body, "reason", NULL);
    return PIN_NEWS_HEARD;
}

enum pin_news pin_ask_for_news(struct pin_ask *ask, json_object *report, bool may_block,
                               struct pin_placement *before)
{
    struct pin_reply news;
    struct pin_error err;
    pin_json_put(&report, "verb", pin_json_text("news"));
    pin_json_put(&report, "key", pin_json_text(ask->key));
    pin_close(&ask->reply.connection);
    int result =
        may_block ? pin_call_running(pin_message(report), &news, &err)
                  : pin_call_running_nonblocking(pin_message(report), &ask->pending, &news, &err);
    enum pin_news outcome = PIN_NEWS_LATER;
    if (result == 0 && news.body)
        outcome = read_news(ask, &news, before);
    else if (result < 0 && err.code == PIN_INVALID && !pin_get_bool(news.body, "temporary", NULL))
        outcome = PIN_NEWS_NEVER;
    pin_reply_clear(&news);
    return outcome;
}
