/* One task of a sweep, and where its value goes. In a pattern, {} stands for the value and {#} for
 * the task's number. What has been put in is never looked at again. */
#pragma once

#include "launcher/job/job.h"

/* How a worker calls pinrun for a task that is a job of its own. */
#define TASK_OPTION "--task-job"

struct task {
    size_t number; /* its place among the values, from 1 */
    char *value;
};

/* How a task ended. */
struct outcome {
    int64_t start; /* milliseconds since 1970, by its host's clock */
    int64_t milliseconds;
    int status; /* as pinrun would exit */
    int signal; /* that killed it, or 0 */
    bool timed_out;
};

void task_clear(struct task *task);

bool task_is_named_in(const char *pattern); /* accepts NULL */

/* The caller frees the result, which is NULL if `pattern` is. */
char *task_expand(const struct task *task, const char *pattern);

/* Whether the segment's program can only be looked for once the value is known. */
bool task_chooses_program(const struct segment *segment);

/* The segment with the task put into its arguments, path and directory, which is then taken from
 * `here`. The result owns those three, and borrows the rest. */
struct segment task_segment(const struct task *task, const struct segment *segment,
                            const char *here);
void task_segment_clear(struct segment *segment);

/* Sets the task's own variables, and those of `settings` that name it. */
void task_export(const struct task *task, const struct strings *settings, struct strings *env);

int64_t task_clock(void); /* for outcome.start */

json_object *outcome_to_json(const struct outcome *outcome);
struct outcome outcome_from_json(json_object *json);
