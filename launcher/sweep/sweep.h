/* pinrun --sweep, at the head: hands tasks to workers, and accounts for each. */
#ifndef PINRUN_SWEEP_SWEEP_H
#define PINRUN_SWEEP_SWEEP_H

#include "launcher/head/local_agent.h"

/* Returns pinrun's exit status. */
int sweep_run(struct job *job);

#endif
