/* The ranks' standard streams: whole lines go to the head, as fast as it takes them. */
#pragma once

#include "launcher/job/jobspec.h"
#include "launcher/wire/uplink.h"

struct streams;

/* `closed` is made active when the last open output has reached its end. `pids` is by local rank, 0
 * unless it is running. */
struct streams *streams_create(struct event_base *base, const struct jobspec *jobspec,
                               const pid_t pids[], size_t nranks, bool shows_prompts,
                               const struct uplink *up, struct event *closed);

/* Makes those of a rank's three ends that are -1. The caller closes all, whatever the result. */
int streams_open(struct streams *streams, size_t local_rank, int rank, bool pty, int ends[3]);

/* Sends all that comes from the master of a rank's terminal, at once and as it is. */
int streams_add_screen(struct streams *streams, int master);

/* Each answers the head's frame of the same name. */
void streams_input(struct streams *streams, const char *bytes, size_t length);
void streams_credit(struct streams *streams, size_t bytes);

/* Sends what a rank has written so far, so that it comes before any word about that rank. */
void streams_catch_up(struct streams *streams, size_t local_rank);

/* The end of its stdout and of its stderr, for the caller to free. */
char *streams_last_output(const struct streams *streams, size_t local_rank);

bool streams_are_closed(const struct streams *streams);

/* Whether a link in /proc/PID/fd with this target leads to one of the open outputs. */
bool streams_read_from(const struct streams *streams, const char *target);

/* Sends all that is left, and closes every output. They can then be opened anew. */
void streams_finish(struct streams *streams);
