/* How a job ends: its exit status, and the steps from asking its ranks to killing them. */
#ifndef PINRUN_HEAD_ENDING_H
#define PINRUN_HEAD_ENDING_H

#include "launcher/head/output.h"
#include "launcher/head/trees.h"

enum stage {
    STAGE_BEFORE_LAUNCH,
    STAGE_RUNNING,
    STAGE_GRACE, /* one rank has failed, and the others may be about to say why */
    STAGE_ASKED, /* they have had a signal */
    STAGE_KILLED,
    STAGE_OVER,      /* only the output is left to write */
    STAGE_ABANDONED, /* not even that */
};

struct ending {
    const struct world_trees *world_trees;
    struct output *output;
    struct event *news; /* borrowed; made active when the job is over */
    struct event *timer;
    enum stage stage;
    bool interrupted; /* by a signal or the time limit */
    bool decided;
    int status;
};

void ending_init(struct ending *ending, struct event_base *base,
                 const struct world_trees *world_trees, struct output *output, struct event *news);
void ending_clear(struct ending *ending);

/* Fails the job. The first failure gives the exit status. Its message, which may be NULL, is shown,
 * and so is that of the failure that ends the ranks. */
void ending_fail(struct ending *ending, enum failure kind, int status, const char *format, ...)
    PIN_PRINTF(4, 5);

/* Passes a signal on, and kills the ranks if they are still there after `kill_after`. */
void ending_interrupt(struct ending *ending, int signal, int64_t kill_after);

void ending_kill(struct ending *ending);

/* No rank is left. */
void ending_complete(struct ending *ending);

#endif
