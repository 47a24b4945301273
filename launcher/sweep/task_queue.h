/* The tasks that are still to be started: the values, less those that the log has as done. */
#pragma once

#include "launcher/sweep/log.h"
#include "launcher/sweep/values.h"

struct task_queue {
    struct values values;
    struct log log;
    bool in_script;   /* the value goes into the text of a shell's -c */
    bool names_files; /* a listed value alone names its task's output file */
    void *seen;       /* then the values so far, in a tree for tsearch() */
    size_t total;     /* of the tasks to be run, done ones included; 0 until the end of a pipe */
    size_t skipped;   /* as they have succeeded before */

    struct task *ready; /* the next comes last */
    size_t nready;
    bool exhausted; /* no value is left to read */
};

/* Finds any fault in the values before a task has run, unless they come from a pipe. The caller
 * closes the queue whatever the result. */
int task_queue_open(struct task_queue *task_queue, const struct job *job, struct pin_error *err);
void task_queue_close(struct task_queue *task_queue);

/* With VALUES_NEXT, task_queue_take() has a task for the caller to clear. */
enum values_result task_queue_look(struct task_queue *task_queue, struct pin_error *err);
struct task task_queue_take(struct task_queue *task_queue);

/* Takes over a task that was not started after all. */
void task_queue_put_back(struct task_queue *task_queue, struct task task);
