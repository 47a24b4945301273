/* pinrun's stdout and stderr. Each has its queue, so a stalled reader of one does not hold up the
 * other; but where they are one file they share the first, so lines stay whole and in order. */
#pragma once

#include "launcher/util/loop.h"

struct sink {
    struct output *output;
    struct evbuffer *queue;
    struct event *writable;
    bool is_terminal, mid_line, widened;
    bool has_job_output;  /* in the queue, and not only remarks */
    bool has_lost_output; /* some of that */
    bool is_unchecked;    /* bytes have been written since output_check() */
    int problem;          /* errno of the write after which it was given up */
};

struct output {
    struct sink sinks[3]; /* the last is for a lent terminal that is neither of the two */
    size_t nsinks;
    struct sink *errors;
    struct sink *terminal;  /* NULL unless a rank has it, and may have made it raw */
    bool spoke_over_editor; /* a message went to it while the rank was taking single keys */
    struct event *changed;  /* borrowed; made active when a queue empties or a write fails */
    struct strings warned;
};

void output_init(struct output *output, struct event_base *base, struct event *changed);
void output_clear(struct output *output);

/* From now on a rank has the controlling terminal, which `fd` is and stays. */
void output_use_terminal(struct output *output, int fd);

size_t output_queued(const struct output *output);

/* The errno for which some of the job's output is lost, or 0. A terminal that has gone, as at a
 * logout, takes its output along, and that is no failure. */
int output_failure(const struct output *output);

/* Has the file system own up to writes that have failed since. */
void output_check(struct output *output);

/* Moves the job's bytes into the queue for descriptor 1 or 2. */
void output_add(struct output *output, int fd, struct evbuffer *bytes);

/* What that rank's pty shows. */
void output_add_screen(struct output *output, const char *bytes, size_t length);

/* For stderr: bytes whose loss is no failure of the job. */
void output_add_remark(struct output *output, const char *bytes, size_t length);

/* A line of pinrun's own, on stderr. */
void output_say(struct output *output, const char *format, ...) PIN_PRINTF(2, 3);

/* Says how much is lost by leaving now, if stderr takes that at once. */
void output_abandon(struct output *output);

/* True the first time for each kind of warning. */
bool output_is_first(struct output *output, const char *kind);
