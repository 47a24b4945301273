/* What a sweep tells its user: failures as they come, a line of progress on a terminal, and a
 * summary. */
#pragma once

#include "launcher/head/output.h"
#include "launcher/job/task.h"

enum { PROGRESS_NAMED = 10 };

struct progress {
    struct output *output;
    int64_t began;
    size_t ended, failed;
    int64_t milliseconds; /* that the ended tasks took, in all */

    struct task named[PROGRESS_NAMED]; /* the failures that come first among the values */
    int status;                        /* of the first of them */
    char summary[512];                 /* how many failed and which, once that has been said */

    bool has_terminal; /* on which progress can be shown */
    bool shows;
    bool has_stack_traces; /* so a crash needs no hint at them */
};

void progress_init(struct progress *progress, struct output *output);
void progress_clear(struct progress *progress);

/* `why` is what became of the task, if its outcome does not say so; else NULL. */
void progress_add(struct progress *progress, const struct task *task, const char *host,
                  const struct outcome *outcome, const char *why);

/* `total` is 0 if it is not known. An unfinished line is ended, unless its writer runs. */
void progress_show(struct progress *progress, size_t total, size_t running, bool writer_runs);

/* Call it before anything is written to descriptor 1 or 2. */
void progress_hide(struct progress *progress, int fd);

/* Says nothing if all went well. `cut_short` is whether values were left, and `log` may be NULL. */
void progress_sum_up(struct progress *progress, size_t total, bool cut_short, const char *log);
