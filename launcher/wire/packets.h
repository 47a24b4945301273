/* A stream of bytes on a descriptor that others write to as well, as a login script's background
 * jobs do to the agent's stdout. It travels in packets of at most PIPE_BUF bytes, which the kernel
 * writes in one piece. Each starts with a random mark, and what lies between them is skipped. */
#pragma once

#include "launcher/util/loop.h"

enum { MARK_LENGTH = 12 };

struct packets;

struct packets *packets_create(const char *mark);
void packets_destroy(struct packets *packets); /* accepts NULL */

/* Writes and drains all of `bytes`, or returns -1 with errno as write() left it. */
int packets_write(struct packets *packets, struct evbuffer *bytes, int fd);

/* Tells the reader that no more will come. An end of file could not, while others hold `fd`. */
ssize_t packets_write_end(const char *mark, int fd);

enum packets_state { PACKETS_OPEN, PACKETS_ENDED, PACKETS_MISSING };

/* Where to put what was read. */
struct evbuffer *packets_inbox(struct packets *packets);

/* Moves the bytes of the whole packets there to the end of `bytes`. */
enum packets_state packets_unpack(struct packets *packets, struct evbuffer *bytes);
