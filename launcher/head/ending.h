/* Ending a job: carries out the steps of ending_state.h, with a timer, signals and messages. */
#pragma once

#include "launcher/head/ending_state.h"
#include "launcher/head/output.h"
#include "launcher/head/stack_queries.h"
#include "launcher/head/trees.h"
#include "launcher/job/job.h"

struct ending {
    struct ending_state state;
    struct world_trees *world_trees;
    struct output *output;
    struct event *changed; /* borrowed; made active when the ranks are told to end, or have */
    struct event *timer;
    struct stack_queries stacks; /* set up by the head */
    int64_t kill_after;          /* while a time limit waits for the stacks */
    char reason[512];            /* the first failure that was shown, for the history */
};

void ending_init(struct ending *ending, struct event_base *base, struct world_trees *world_trees,
                 struct output *output, struct event *changed);
void ending_clear(struct ending *ending);

/* Fails the job. The message may be NULL. It is shown for the first failure, and for the one that
 * ends the ranks. */
void ending_fail(struct ending *ending, enum failure kind, int status, const char *format, ...)
    PIN_PRINTF(4, 5);

/* Passes a signal on, and kills the ranks if they are still there after `kill_after`. */
void ending_interrupt(struct ending *ending, int signal, int64_t kill_after);
void ending_kill(struct ending *ending);

/* Ends the ranks at the job's time limit, after showing where they are if that is wanted. The
 * failure is the caller's to report, as FAILURE_TOLERATED. */
void ending_time_out(struct ending *ending, const struct job *job, bool is_mpi);

/* No rank is left. */
void ending_complete(struct ending *ending);
