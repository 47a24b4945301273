/* The head's side of its control file: it tells pinctl how far the job is, and carries out cancel
 * and promote. The functions accept NULL, which a spawned world or a sweep's task has. */
#pragma once

#include "launcher/head/ending.h"
#include "launcher/job/job.h"
#include "libpin/client/control.h"

/* NULL unless this is the job that the user started. */
struct steering *steering_create(const struct job *job, struct event_base *base,
                                 struct ending *ending);

/* Whether a job that was to be detached has ended without a place in a queue. */
bool steering_was_refused(const struct steering *steering, int status);

/* The file stays until the process exits, which is what `pinctl wait` waits for. */
void steering_destroy(struct steering *steering, int status);

/* `ask_again` repeats the claims that wait, after a promotion. */
void steering_on_promotion(struct steering *steering, event_handler *ask_again, void *context);

/* Adds the job's place among its user's jobs to the "turn" of a claim. */
void steering_put_order(const struct steering *steering, json_object **turn);

/* To be called when every host has answered the latest claim. */
void steering_report(struct steering *steering, enum pin_job_state state);
