/* A sweep's log: a line of JSON that names the command, and then one for each task that has ended.
 * pin-sweep(7) gives the format. */
#pragma once

#include <stdio.h>

#include "launcher/job/task.h"
#include "launcher/util/loop.h"

struct log {
    const char *path;
    FILE *file; /* NULL if none is kept */
    json_object *heading;
    off_t whole;     /* the bytes in its complete lines, when it was opened */
    bool unended;    /* the last of those has no newline */
    uint32_t *marks; /* by task: what earlier runs said of it */
    size_t nmarks;
    struct evbuffer *pending; /* lines that are yet to be written */
};

/* Refuses a file that is in use, is another sweep's, or has anything in it unless the job is to be
 * resumed. It changes nothing in the file, and for a dry run keeps none open. The caller closes the
 * log whatever the result. */
int log_open(struct log *log, const struct job *job, struct pin_error *err);
void log_close(struct log *log);

/* Drops a line that a killed run left unfinished, and heads a new log. */
int log_begin(struct log *log, struct pin_error *err);

/* Returns 1 if the task has succeeded before, 0 if not, and -1 if its number had another value. */
int log_look_up(const struct log *log, const struct task *task, struct pin_error *err);

/* The record is pending until the next log_flush(), and is lost if none comes. */
void log_add(struct log *log, const struct task *task, const char *host, const char *cpus,
             const struct outcome *outcome);
bool log_has_pending(const struct log *log);

/* After a failure, the log takes no more. */
int log_flush(struct log *log, struct pin_error *err);

/* The same for the last time. Only now may a write turn out to have failed. */
int log_finish(struct log *log, struct pin_error *err);
