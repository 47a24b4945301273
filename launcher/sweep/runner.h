/* The task that a worker is running: what it is started with, its time limit and its outcome. */
#pragma once

#include "launcher/agent/supervisor.h"
#include "launcher/batch/task_numbers.h"
#include "launcher/job/task.h"
#include "launcher/sweep/lost_time.h"

struct runner {
    /* For all the worker's tasks. */
    const struct part *part;
    const struct cores *cores;
    struct pin_domain whole; /* of all its ranks together */
    struct strings env;
    struct task_numbers task_numbers;
    struct supervisor supervisor;
    struct event *over, *deadline;
    bool has_disowned; /* processes live on below the worker, which can thus run no other task */

    size_t number;
    char subject[32];
    struct outcome outcome;
    struct lost_time lost_time;
    int64_t began;
    int ended_by; /* the signal with which pinrun told it to end, or 0 */
    bool has_failed, is_overdue;
};

/* Call it once the cores are granted. It binds the caller to them. `over` is made active after each
 * task, when nothing of it is left and the head has been told. */
void runner_init(struct runner *runner, const struct part *part, struct cores *cores,
                 struct event *over);

void runner_start(struct runner *runner, const struct task *task);
bool runner_is_busy(const struct runner *runner);
void runner_signal(struct runner *runner, int signal);

/* Kills whatever the task still has running. */
void runner_clean_up(struct runner *runner);
