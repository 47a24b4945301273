#include "launcher/util/loop.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

struct closure {
    event_handler *handler;
    void *context;
};

static void call_handler(evutil_socket_t fd, short what, void *arg)
{
    (void)fd, (void)what;
    const struct closure *closure = arg;
    closure->handler(closure->context);
}

struct event *watch_once(struct event_base *base, int fd, short what, event_handler *handler,
                         void *context)
{
    struct closure *closure = xcalloc(1, sizeof *closure);
    *closure = (struct closure){handler, context};
    return must(event_new(base, fd, what, call_handler, closure));
}

struct event *timer_new(struct event_base *base, event_handler *handler, void *context)
{
    return watch_once(base, -1, 0, handler, context);
}

void timer_start(struct event *timer, int64_t milliseconds)
{
    /* Or it would count from when the loop last woke, however long its callbacks have taken. */
    event_base_update_cache_time(event_get_base(timer));
    if (milliseconds >= 0)
        event_add(timer, &(struct timeval){milliseconds / 1000, milliseconds % 1000 * 1000});
}

void timer_start_at(struct event *timer, int64_t deadline)
{
    if (deadline == 0)
        event_del(timer);
    else
        timer_start(timer, MAX(deadline - pin_now(), 0));
}

void timer_start_sparingly(struct event *timer, int64_t milliseconds, int64_t began)
{
    enum { MOST_DELAY_MS = 2000 }; /* the look may only have waited for a CPU */
    timer_start(timer, MAX(milliseconds, MIN(20 * (pin_now() - began), MOST_DELAY_MS)));
}

struct event *watch_new(struct event_base *base, int fd, short what, event_handler *handler,
                        void *context)
{
    return watch_once(base, fd, (short)(what | EV_PERSIST), handler, context);
}

void event_drop(struct event **event)
{
    if (!*event)
        return;
    void *closure = event_get_callback_arg(*event);
    event_free(*event);
    free(closure);
    *event = NULL;
}

void event_close(struct event **event)
{
    int fd = *event ? event_get_fd(*event) : -1;
    event_drop(event);
    pin_close(&fd);
}

ssize_t buffer_read(struct evbuffer *buffer, int fd)
{
    enum { LEAST = 512, MOST = 1 << 20 };
    /* Room for more than is there would be held for as long as those few bytes are. */
    int ready = 0;
    ioctl(fd, FIONREAD, &ready);
    struct evbuffer_iovec room;
    if (evbuffer_reserve_space(buffer, MIN(MAX(ready, LEAST), MOST), &room, 1) < 0)
        must(NULL);
    ssize_t got = read(fd, room.iov_base, room.iov_len);
    room.iov_len = (size_t)MAX(got, 0);
    evbuffer_commit_space(buffer, &room, 1);
    return got;
}

void buffer_move(struct evbuffer *to, struct evbuffer *from)
{
    enum { FEW = 4096 };
    size_t length = evbuffer_get_length(from);
    if (length > FEW ? evbuffer_add_buffer(to, from) < 0
                     : length > 0 && evbuffer_add(to, buffer_bytes(from), length) < 0)
        must(NULL);
    evbuffer_drain(from, length);
}

const char *buffer_bytes(struct evbuffer *buffer)
{
    return evbuffer_get_length(buffer) ? must(evbuffer_pullup(buffer, -1)) : "";
}
