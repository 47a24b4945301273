#include "launcher/agent/follow.h"

#include "libpin/client/news.h"

int cores_refresh(struct cores *cores)
{
    if (pin_ask_for_news(&cores->ask) < 0)
        return -1;
    if (cores->ask.shared && *cores->ask.reason)
        uplink_warn(
            cores->up, "shared",
            "the job now shares cores with %s; batch jobs come first, so submit yours as one",
            cores->ask.reason);
    return 0;
}

static void on_change(void *context)
{
    struct cores *cores = context;
    enum { RECONNECT_MS = 30000 };
    event_drop(&cores->changed);
    if (cores_refresh(cores) == 0) {
        cores_watch(cores);
        return;
    }
    cores->changed = timer_new(cores->base, on_change, cores);
    timer_start(cores->changed, RECONNECT_MS);
}

void cores_watch(struct cores *cores)
{
    if (cores->ask.granted && cores->ask.reply.connection >= 0 &&
        cores->ask.reply.fds[PIN_FD_LIFELINE] >= 0) {
        cores->changed =
            watch_new(cores->base, cores->ask.reply.connection, EV_READ, on_change, cores);
        event_add(cores->changed, NULL);
    }
}
