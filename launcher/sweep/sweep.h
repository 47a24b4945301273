/* pinrun --sweep, at the head: hands tasks to workers, and accounts for each. */
#pragma once

#include "launcher/head/local_agent.h"

/* Returns pinrun's exit status. */
int sweep_run(struct job *job);
