/* pinrun --autotune: claims the free cores once, and times the command under each placement that
 * really differs on them, as launches inside that claim. */
#pragma once

#include "launcher/head/local_agent.h"

/* `argv` is the command line that `job` came from. Returns pinrun's exit status. */
int autotune_run(struct job *job, char **argv);

/* Whether this is the second pinrun, which reads the same command line inside the claim. */
bool autotune_is_inside(const struct job *job);
