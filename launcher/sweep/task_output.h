/* Labels and files for one task's output. The task stands where a rank would: %r is its number. */
#pragma once

#include "launcher/head/redirect.h"
#include "launcher/job/task.h"

struct task_output;

/* Returns NULL if the job's output goes out as it comes. */
struct task_output *task_output_create(const struct job *job, const struct task *task, size_t host);
void task_output_destroy(struct task_output *task_output); /* accepts NULL */

/* For the task's rank 0. */
struct redirect *task_output_redirect(const struct task_output *task_output);
