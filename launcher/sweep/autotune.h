/* pinrun --autotune: claims the free cores once, and times the command under each placement that
 * really differs on them, as launches inside that claim. */
#ifndef PINRUN_SWEEP_AUTOTUNE_H
#define PINRUN_SWEEP_AUTOTUNE_H

#include "launcher/head/local_agent.h"

/* `argv` is the command line that `job` came from. Returns pinrun's exit status. */
int autotune_run(struct job *job, char **argv);

#endif
