/* Keeping a job's record in the history up to date, from its submission to its end. Every function
 * accepts the NULL of a job that is not recorded. */
#pragma once

#include "launcher/head/world.h"

struct recorder;

/* Takes the job's first world, once that has its jobspec. */
struct recorder *recorder_create(const struct world *first);

/* Call it with every frame of every world, after the mode has acted on it. */
void recorder_receive(struct recorder *recorder, const struct world *world,
                      const struct frame *frame);

void recorder_note_cancel(struct recorder *recorder);

/* The job was not detached after all. So it has no output file, and must not take a name from the
 * job that last had it. */
void recorder_note_refusal(struct recorder *recorder);

/* Returns once the job is on record, or says why it is not. */
int recorder_flush(struct recorder *recorder, struct pin_error *err);

/* Takes pinrun's exit status. recorder_destroy() waits for that to be written. */
void recorder_end(struct recorder *recorder, int status);
void recorder_destroy(struct recorder *recorder);
