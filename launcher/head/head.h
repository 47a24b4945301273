/* The head: the process that the user started. It has the loop, the output, the signals and the
 * ending of the job; a mode does the rest. */
#pragma once

#include "launcher/head/mode.h"

/* Returns pinrun's exit status. */
int head_run(struct job *job, const struct mode *mode, void *self);
