/* Reads and writes on pinrun's standard streams. Those are shared with other processes, so they
 * cannot be made non-blocking; instead a call that stalls fails with EINTR after a moment, and
 * the loop gets its turn. */
#pragma once

#include <event2/buffer.h>

ssize_t timed_read(int fd, void *bytes, size_t size);

/* Removes from the buffer what was written. */
ssize_t timed_write(int fd, struct evbuffer *bytes);
