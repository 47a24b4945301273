/* The job that a word means: one that waits or runs here, or else the latest in the history. */
#pragma once

#include "libpin/history/history.h"
#include "pinctl/jobs/live.h"

struct job_lookup {
    struct live_job live;
    const struct pin_record *record; /* NULL if the job is `live` */
    struct pin_history history;
};

/* The caller clears *job whatever the result. */
int job_look_up(struct job_lookup *job, const char *word, struct pin_error *err);
void job_lookup_clear(struct job_lookup *job);

/* Looks at the job again. Returns 1 if it has ended, and 0 if it has not. */
int job_has_ended(struct job_lookup *job, struct pin_error *err);

/* How long to leave between such looks. */
void job_lookup_pause(const struct job_lookup *job);
