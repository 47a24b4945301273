/* What --dry-run makes of a sweep. */
#pragma once

#include "launcher/job/job.h"

/* Checks and counts the values, says what the first task would run, and shows where on the first
 * host. Returns pinrun's exit status. */
int sweep_dry_run(struct job *job);
