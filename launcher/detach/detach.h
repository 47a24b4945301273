/* pinrun --detach. The head is a child in a session of its own, and the process that the user
 * started stays until the job has its place in the queue, or has been refused. */
#pragma once

#include "launcher/job/job.h"
#include "libpin/client/control.h"

/* Memory that the two processes share. */
struct detached {
    int64_t time; /* of day, in microseconds: its place among its user's detached jobs */
    pid_t parent;
    char id[PIN_NAME_SIZE];
    char output[PATH_MAX]; /* empty until the file is open */
    off_t output_start;
    _Atomic enum pin_job_state state;
};

/* Returns 0 only in the head, and sets job->detached there. */
int detach_start(struct job *job, char **argv, struct pin_error *err);

/* Lets the user's process print the id and exit, if it has not yet. */
void detach_announce(struct detached *detached, enum pin_job_state state);
