/* The job that a word means: one that waits or runs here, or else the latest in the history. */
#pragma once

#include "libpin/history/history.h"
#include "pinctl/jobs/live.h"

struct job_lookup {
    struct live_job live;
    const struct pin_record *record; /* NULL if the job is `live` */
    struct pin_history history;
    struct live_list list;
};

#define JOB_LOOKUP_NONE ((struct job_lookup){.live = LIVE_JOB_NONE})

/* Start with JOB_LOOKUP_NONE, use it for all words of a command, and clear it whatever the
 * results. */
int job_look_up(struct job_lookup *job, const char *word, struct pin_error *err);

/* The same for a job that must be live, which the caller closes. For one that has ended or is
 * elsewhere, *err says so. */
int job_require_live(struct job_lookup *lookup, const char *word, struct live_job *job,
                     struct pin_error *err);

void job_lookup_clear(struct job_lookup *job);

/* Looks at the job again. Returns 1 if it has ended, and 0 if it has not. */
int job_has_ended(struct job_lookup *job, struct pin_error *err);

/* How long to leave between such looks. */
void job_lookup_pause(const struct job_lookup *job);
