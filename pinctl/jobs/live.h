/* The jobs that wait or run and whose pinrun is on this host. No daemon is asked. */
#pragma once

#include "libpin/client/control.h"
#include "libpin/client/proto.h"

struct live_job {
    char id[PIN_NAME_SIZE], name[PIN_NAME_SIZE]; /* printable; the name may be empty */
    uid_t uid;
    gid_t gid;
    pid_t pid;       /* of its head */
    int64_t started; /* as in struct pin_proc */

    /* As of the last live_job_update(). */
    enum pin_job_state state;
    int64_t promoted; /* the time of the last promotion that its queues have taken, or 0 */
    int status;       /* -1 until the head has said how it ended */

    int process; /* the head's folder in /proc, which never passes to another with its pid */
    int control; /* libpin/client/control.h */
    off_t offset;
};

#define LIVE_JOB_NONE ((struct live_job){.process = -1, .control = -1})

/* The jobs at the first search. That looks at every process's files, so a command with many words
 * makes only one. Zero it at first, and free `jobs`. */
struct live_list {
    struct live_job *jobs; /* closed */
    size_t count;
    bool is_filled;
};

/* Finds a job by its id, the number in its id, or its name, among the caller's own; root finds
 * anybody's. Returns 1 and fills *job, 0 if there is none, and -1 if there are several. */
int live_job_find(struct live_job *job, struct live_list *list, const char *word,
                  struct pin_error *err);

void live_job_close(struct live_job *job);

/* Reads what the head has written since. Returns whether it is still there. */
bool live_job_update(struct live_job *job);

/* Appends a request, which it takes over. The head reads it at its next SIGCONT. */
int live_job_request(const struct live_job *job, json_object *request, struct pin_error *err);

/* Signals the head, and never a process that has got its pid since. That it has ended is no
 * failure. */
int live_job_signal(const struct live_job *job, int signal, struct pin_error *err);

bool live_job_is_stopped(const struct live_job *job); /* its head, as by Ctrl-Z */

/* Opens the head's stdout for reading. Returns -1 unless that is a regular file, and for root's
 * look at a user's job, one of that user's. */
int live_job_open_output(const struct live_job *job);
