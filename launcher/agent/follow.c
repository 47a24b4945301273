#include "launcher/agent/follow.h"

#include <poll.h>

#include "libpin/client/news.h"

/* Between attempts to reach a daemon that is gone. */
enum { MIN_RETRY_MS = 50, MAX_RETRY_MS = 500 };

static void warn_of_sharing(const struct cores *cores)
{
    const struct pin_ask *ask = &cores->ask;
    bool with_batch_job = pin_get_bool(ask->reply.body, "with_batch_job", NULL);
    bool is_known = pin_get_bool(ask->reply.body, "with_own_worlds", NULL); /* they have said so */
    if (ask->shared && *ask->reason && !is_known)
        uplink_warn(cores->up, "shared", "the job now shares cores with %s%s", ask->reason,
                    with_batch_job ? "; batch jobs come first, so submit yours as one" : "");
}

static bool has_news(const struct cores *cores)
{
    struct pollfd connection = {.fd = cores->ask.reply.connection, .events = POLLIN};
    return cores->ask.granted && poll(&connection, 1, 0) > 0;
}

int follow_refresh(struct cores *cores)
{
    if (!has_news(cores))
        return 0;
    if (pin_ask_for_news(&cores->ask, json_object_new_object(), true, NULL) != PIN_NEWS_HEARD)
        return -1;
    warn_of_sharing(cores);
    return 0;
}

void follow_catch_up(struct cores *cores)
{
    if (has_news(cores))
        pin_ask_for_news(&cores->ask, json_object_new_object(), false, NULL);
}

static void ask(void *context);

/* When `fd`, which may be -1, turns readable, or after a time. */
static void ask_again(struct follow *follow, int fd, int64_t milliseconds)
{
    follow->next = watch_once(follow->cores->base, fd, fd < 0 ? 0 : EV_READ, ask, follow);
    event_add(follow->next, NULL);
    timer_start(follow->next, milliseconds);
}

static void retry(struct follow *follow)
{
    ask_again(follow, follow->cores->ask.pending, follow->retry_ms);
    follow->retry_ms = MIN(2 * follow->retry_ms, MAX_RETRY_MS);
}

static void listen_for_news(struct follow *follow)
{
    const struct pin_reply *reply = &follow->cores->ask.reply;
    follow->retry_ms = MIN_RETRY_MS;
    if (reply->connection >= 0)
        ask_again(follow, reply->connection, follow->has_report ? 0 : NO_LIMIT);
    else if (pin_get_bool(reply->body, "may_have_news", NULL))
        retry(follow);
}

static void ask_for_news(struct follow *follow)
{
    struct pin_ask *ask = &follow->cores->ask;
    struct pin_placement before = {0};
    follow->has_report &= ask->pending >= 0; /* a request that is on its way has older figures */
    enum pin_news news = pin_ask_for_news(ask, use_watch_report(&follow->use), false, &before);
    if (before.domains) {
        moves_apply(&follow->moves, &before);
        use_watch_hurry(&follow->use);
        follow->moved(follow->context);
    }
    pin_placement_clear(&before);
    if (news == PIN_NEWS_HEARD) {
        warn_of_sharing(follow->cores);
        listen_for_news(follow);
    } else if (news == PIN_NEWS_LATER) {
        retry(follow);
    }
}

static void on_use_changed(void *context)
{
    struct follow *follow = context;
    follow->has_report = true;
    if (follow->next && follow->cores->ask.reply.connection >= 0)
        event_active(follow->next, EV_TIMEOUT, 0);
}

static void follow_claim(struct follow *follow)
{
    follow->use = (struct use_watch){&follow->moves, on_use_changed, .context = follow};
    use_watch_start(&follow->use);
    listen_for_news(follow);
}

/* The ranks run already, so the job takes what there is. A daemon that it started would be one of
 * the agent's descendants, and end with them. */
static void claim_late(struct follow *follow)
{
    struct cores *cores = follow->cores;
    struct pin_ask *ask = &cores->ask;
    struct pin_error err;
    ask->when_full = PIN_WHEN_FULL_SHARE;
    ask->starts_no_daemon = true;
    if (pin_ask_claim(ask, &err) < 0) {
        if (err.code != PIN_INVALID)
            retry(follow);
    } else if (!ask->granted) {
        ask_again(follow, pin_ask_fd(ask), ask->delayed ? MAX_RETRY_MS : ask->again_ms);
    } else {
        pin_ask_started(ask, follow->pids);
        moves_apply(&follow->moves, NULL);
        uplink_warn(cores->up, "claimed", "pind has answered, and the job is now on CPUs %s",
                    pin_set_text(ask->placement.cpus).text);
        warn_of_sharing(cores);
        follow_claim(follow);
        follow->moved(follow->context);
    }
}

static void ask(void *context)
{
    struct follow *follow = context;
    event_drop(&follow->next);
    if (follow->cores->ask.granted)
        ask_for_news(follow);
    else
        claim_late(follow);
}

void follow_start(struct follow *follow)
{
    const struct cores *cores = follow->cores;
    moves_init(&follow->moves, cores, follow->pids);
    follow->retry_ms = MAX_RETRY_MS;
    if (cores_claimed(cores))
        follow_claim(follow);
    else if (!cores->ask.granted && cores->part->request.movable)
        retry(follow);
}

void follow_stop(struct follow *follow)
{
    event_drop(&follow->next);
    event_drop(&follow->use.timer);
}
