/* pinrun --sweep, at the head: deals tasks to slots, and accounts for each. */
#ifndef PINRUN_SWEEP_SWEEP_H
#define PINRUN_SWEEP_SWEEP_H

#include "launcher/head/local_agent.h"

/* Returns pinrun's exit status. */
int sweep_run(struct job *job);

#endif
