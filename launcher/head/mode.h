/* What the head does with a job's first world. To add a mode, write a file like mode_status.c, and
 * give it a line in main.c. */
#pragma once

#include "launcher/head/stack_queries.h"
#include "launcher/head/world.h"

/* `self` is the mode's own state. The mode ends the job, by ending_complete() or ending_fail(). */
struct mode {
    void (*start)(void *self, struct world *world);
    void (*receive)(void *self, const struct frame *frame);
    /* The output's queue has emptied, or the job is ending. May be NULL. */
    void (*resume)(void *self);
    /* The loop has ended. Takes the job's exit status, and returns pinrun's. */
    int (*finish)(void *self, int status);
    /* Calls stack_query_send() for whatever runs ranks or a task. May be NULL. */
    void (*ask_for_stacks)(void *self, struct stack_query *query);
};

/* These run a job in a mode, and return pinrun's exit status. Sweeps are in sweep/sweep.h. */
int mode_launch_run(struct job *job);
int mode_dry_run(struct job *job);
int mode_status_run(struct job *job); /* runs pinctl on each host, for --hosts */
int mode_fabric_check_run(struct job *job);

/* A launch whose ranks are pinrun itself. `is_explained` says of a FRAME_FAILED whether the rank
 * has told the user why. */
int mode_launch_run_pinrun(struct job *job, bool (*is_explained)(const struct frame *));
