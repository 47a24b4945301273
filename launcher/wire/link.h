/* Frames over any stream of bytes. */
#pragma once

#include "launcher/util/loop.h"
#include "launcher/wire/frame.h"

struct link;

/* The one reason for a break that the other end cannot see. */
extern const char link_robbed[];

struct link_calls {
    void (*received)(void *context, const struct frame *frame); /* must not destroy the link */
    void (*broken)(void *context, const char *why);             /* once; may destroy it */
};

/* Takes over the descriptors, which may be one socket twice. `early` holds bytes that were read
 * already, and may be NULL. */
struct link *link_create(struct event_base *base, int in, int out, struct evbuffer *early,
                         const struct link_calls *calls, void *context);
void link_destroy(struct link *link); /* accepts NULL */

/* For descriptors that others use too; see packets.h. Both ends call it before the loop runs. */
void link_use_packets(struct link *link, const char *mark);

/* Pings the agent at the other end, and breaks if no frame has come from it for `timeout`
 * milliseconds, or at the start for `first_timeout`. */
void link_watch_agent(struct link *link, int64_t first_timeout, int64_t timeout);

/* The same for the link towards the head, which may be stopped for hours. Any sign of its host
 * will do: a byte of its heartbeat, or an acknowledgement by TCP. */
void link_watch_host(struct link *link, int64_t timeout);

int64_t link_ping_interval(int64_t timeout);

/* Never blocks. The body is frame->json, which it takes over, or else frame->body. */
void link_send(struct link *link, const struct frame *frame);

/* The same, with the bytes of `start` moved in front of frame->body. */
void link_send_joined(struct link *link, const struct frame *frame, struct evbuffer *start);

/* Appends the frame's bytes to a buffer, for link_send_encoded(). Takes over frame->json. */
void link_encode(struct evbuffer *buffer, const struct frame *frame);
void link_send_encoded(struct link *link, struct evbuffer *frames);

/* Writes what can be written now, without waiting for the loop. */
void link_flush(struct link *link);

/* Calls `handle` with frame->json set if the frame has a JSON body, and then frees that. */
void frame_dispatch(const struct frame *frame, void (*handle)(void *, const struct frame *),
                    void *context);
