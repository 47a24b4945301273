#include "launcher/wire/link.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "launcher/util/exit.h"
#include "launcher/wire/packets.h"

enum {
    MAX_BODY = 1 << 30, /* a fence carries every rank's addresses */
    TICKS = 10,         /* pings within the time that silence is borne */
};

/* In network byte order. */
struct header {
    uint32_t type, host, arg, length;
};

struct link {
    struct event *readable, *writable, *tick;
    struct evbuffer *input, *output;
    const struct link_calls *calls;
    void *context;
    struct packets *packets; /* or NULL */

    int64_t timeout, first_timeout;
    /* Counted, not timed, so that this process being stopped does not count against the other. */
    int silent_ticks;
    bool has_answered, watches_host;
};

#define CHECK_HOST "check it and the network"
#define SPARE_STDIN "a login script must not leave a process that reads stdin"

const char link_robbed[] = "another process took bytes from the connection; " SPARE_STDIN;

static void give_up(struct link *link, const char *why)
{
    event_del(link->readable);
    event_del(link->writable);
    event_del(link->tick);
    link->calls->broken(link->context, why);
}

static bool deliver_frames(struct link *link)
{
    struct header header;
    while (evbuffer_copyout(link->input, &header, sizeof header) == sizeof header) {
        size_t length = ntohl(header.length), whole = sizeof header + length;
        if (ntohl(header.type) >= FRAME_TYPES || length > MAX_BODY)
            return false;
        if (evbuffer_get_length(link->input) < whole)
            break;
        const char *bytes = must(evbuffer_pullup(link->input, (ssize_t)whole));
        struct frame frame = {.type = ntohl(header.type),
                              .host = ntohl(header.host),
                              .arg = ntohl(header.arg),
                              .body = bytes + sizeof header,
                              .length = length};
        if (frame.type >= FRAME_SETUP)
            link->calls->received(link->context, &frame);
        evbuffer_drain(link->input, whole);
    }
    return true;
}

static void on_readable(void *context)
{
    struct link *link = context;
    size_t before = evbuffer_get_length(link->input);
    ssize_t got = buffer_read(link->packets ? packets_inbox(link->packets) : link->input,
                              event_get_fd(link->readable));
    bool closed = got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR);
    enum packets_state state =
        link->packets ? packets_unpack(link->packets, link->input) : PACKETS_OPEN;
    if (link->watches_host || evbuffer_get_length(link->input) > before) {
        link->silent_ticks = 0;
        link->has_answered = true;
    }
    if (!deliver_frames(link))
        give_up(link, "something else wrote into its connection; " CHECK_HOST);
    else if (state == PACKETS_MISSING)
        give_up(link, link_robbed);
    else if (closed || state == PACKETS_ENDED)
        give_up(link, "its connection closed; " CHECK_HOST);
}

static int write_output(struct link *link)
{
    int fd = event_get_fd(link->writable);
    return link->packets ? packets_write(link->packets, link->output, fd)
                         : evbuffer_write(link->output, fd);
}

/* A failure shows on the reading side, after whatever the other end still said. */
void link_flush(struct link *link)
{
    if (evbuffer_get_length(link->output) > 0 && write_output(link) < 0 && errno != EAGAIN &&
        errno != EINTR && errno != ENOBUFS && errno != ENOMEM)
        evbuffer_drain(link->output, SIZE_MAX);
    if (evbuffer_get_length(link->output) > 0)
        event_add(link->writable, NULL);
    else
        event_del(link->writable);
}

static void on_writable(void *context)
{
    struct link *link = context;
    link_flush(link);
}

int64_t link_ping_interval(int64_t timeout)
{
    return MAX(timeout / TICKS, 1);
}

static void ping(struct link *link)
{
    link_send(link, &(struct frame){.type = FRAME_PING});
    timer_start(link->tick,
                link_ping_interval(link->has_answered ? link->timeout : link->first_timeout));
}

static bool pings_are_acknowledged(const struct link *link)
{
    struct tcp_info info;
    socklen_t size = sizeof info;
    return getsockopt(event_get_fd(link->writable), IPPROTO_TCP, TCP_INFO, &info, &size) == 0 &&
           info.tcpi_last_ack_recv < link->timeout;
}

static void on_tick(void *context)
{
    struct link *link = context;
    if (++link->silent_ticks <= TICKS || (link->watches_host && pings_are_acknowledged(link)))
        ping(link);
    else if (link->has_answered)
        give_up(link, "it has stopped answering (PIN_LINK_TIMEOUT sets how long that may "
                      "last); " CHECK_HOST);
    else
        give_up(link, "its agent started, but does not answer; " CHECK_HOST ", and " SPARE_STDIN);
}

struct link *link_create(struct event_base *base, int in, int out, struct evbuffer *early,
                         const struct link_calls *calls, void *context)
{
    struct link *link = xcalloc(1, sizeof *link);
    *link = (struct link){.readable = watch_new(base, in, EV_READ, on_readable, link),
                          .writable = watch_new(base, out, EV_WRITE, on_writable, link),
                          .tick = timer_new(base, on_tick, link),
                          .input = must(evbuffer_new()),
                          .output = must(evbuffer_new()),
                          .calls = calls,
                          .context = context};
    evutil_make_socket_nonblocking(in);
    evutil_make_socket_nonblocking(out);
    event_add(link->readable, NULL);
    if (early && evbuffer_add_buffer(link->input, early) == 0)
        event_active(link->readable, EV_READ, 0);
    return link;
}

void link_destroy(struct link *link)
{
    if (!link)
        return;
    if (event_get_fd(link->writable) == event_get_fd(link->readable))
        event_drop(&link->writable);
    event_close(&link->writable);
    event_close(&link->readable);
    event_drop(&link->tick);
    packets_destroy(link->packets);
    evbuffer_free(link->input);
    evbuffer_free(link->output);
    free(link);
}

void link_use_packets(struct link *link, const char *mark)
{
    link->packets = packets_create(mark);
    buffer_move(packets_inbox(link->packets), link->input);
}

void link_watch_agent(struct link *link, int64_t first_timeout, int64_t timeout)
{
    link->first_timeout = MIN(first_timeout, timeout);
    link->timeout = timeout;
    ping(link);
}

void link_watch_host(struct link *link, int64_t timeout)
{
    link->timeout = timeout;
    link->has_answered = link->watches_host = true;
    ping(link);
    link_flush(link); /* this first answer must not wait for the frames that are already here */
}

static void encode(struct evbuffer *buffer, const struct frame *frame, struct evbuffer *start)
{
    const char *body = frame->json ? must((char *)pin_json_line(frame->json)) : frame->body;
    size_t length = frame->json ? strlen(body) : frame->length;
    size_t whole = length + (start ? evbuffer_get_length(start) : 0);
    if (whole > MAX_BODY) {
        fprintf(stderr,
                "pinrun: the ranks exchange more than %d GiB at once, the most that "
                "pinrun carries; run the library's own launcher under 'pinctl run'\n",
                MAX_BODY >> 30);
        _exit(EXIT_LAUNCHER);
    }
    struct header header = {htonl(frame->type), htonl(frame->host), htonl(frame->arg),
                            htonl((uint32_t)whole)};
    if (evbuffer_add(buffer, &header, sizeof header) < 0)
        must(NULL);
    if (start)
        buffer_move(buffer, start);
    if (length > 0 && evbuffer_add(buffer, body, length) < 0)
        must(NULL);
    json_object_put(frame->json);
}

void link_encode(struct evbuffer *buffer, const struct frame *frame)
{
    encode(buffer, frame, NULL);
}

/* Written after the callbacks now due, so that their frames leave in one piece. */
static void flush_soon(struct link *link)
{
    if (!event_pending(link->writable, EV_WRITE, NULL))
        event_active(link->writable, EV_WRITE, 0);
}

void link_send_joined(struct link *link, const struct frame *frame, struct evbuffer *start)
{
    encode(link->output, frame, start);
    flush_soon(link);
}

void link_send(struct link *link, const struct frame *frame)
{
    link_send_joined(link, frame, NULL);
}

void link_send_encoded(struct link *link, struct evbuffer *frames)
{
    evbuffer_add_buffer(link->output, frames);
    flush_soon(link);
}

static bool has_raw_body(enum frame_type type)
{
    return type == FRAME_STDOUT || type == FRAME_STDERR || type == FRAME_INPUT ||
           type == FRAME_SHELL_STDERR || type == FRAME_TASK_STDOUT || type == FRAME_TASK_STDERR ||
           type == FRAME_COLLECT || type == FRAME_COLLECTED || type == FRAME_FETCH ||
           type == FRAME_FETCHED || type == FRAME_KEYS || type == FRAME_SCREEN;
}

void frame_dispatch(const struct frame *frame, void (*handle)(void *, const struct frame *),
                    void *context)
{
    struct frame parsed = *frame;
    if (frame->length > 0 && !has_raw_body(frame->type))
        parsed.json = pin_json_parse(frame->body, frame->length, NULL);
    handle(context, &parsed);
    json_object_put(parsed.json);
}
