/* Small conveniences over libevent. */
#pragma once

#include <event2/buffer.h>
#include <event2/event.h>

#include "launcher/util/alloc.h"

typedef void event_handler(void *context);

/* These events are to be freed by event_drop() or event_close(). */
struct event *timer_new(struct event_base *base, event_handler *handler, void *context);
void timer_start(struct event *timer, int64_t milliseconds); /* a negative time never comes */

void timer_start_at(struct event *timer, int64_t deadline); /* by pin_now(); 0 stops it */

/* For a look at the ranks that began at `began` and is to be repeated: it waits longer than asked
 * if looking would take over a twentieth of the time. */
void timer_start_sparingly(struct event *timer, int64_t milliseconds, int64_t began);

/* A persistent event that is not yet added. */
struct event *watch_new(struct event_base *base, int fd, short what, event_handler *handler,
                        void *context);

/* The same, but it has to be added again after each time. */
struct event *watch_once(struct event_base *base, int fd, short what, event_handler *handler,
                         void *context);

/* These accept a NULL event, and leave one. The second also closes its descriptor. */
void event_drop(struct event **event);
void event_close(struct event **event);

/* One read() onto the end of `buffer`; evbuffer_read() stops at 4 KB. */
ssize_t buffer_read(struct evbuffer *buffer, int fd);

/* Moves all bytes. A few are copied, as they would take a kilobyte of room along. */
void buffer_move(struct evbuffer *to, struct evbuffer *from);

/* The buffer's bytes in one piece; never NULL. */
const char *buffer_bytes(struct evbuffer *buffer);
