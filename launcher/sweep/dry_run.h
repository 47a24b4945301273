/* What --dry-run makes of a sweep. */
#ifndef PINRUN_SWEEP_DRY_RUN_H
#define PINRUN_SWEEP_DRY_RUN_H

#include "launcher/job/job.h"

/* Checks and counts the values, says what the first task would run, and leaves a job that is that
 * task on the first host. Says what is wrong if it returns -1. */
int sweep_dry_run(struct job *job);

#endif
