/* Grid Engine. Agents are started by qrsh, as tasks of the job's parallel environment. */
#pragma once

#include "launcher/batch/system.h"

extern const struct batch_starter grid_engine_starter;

/* The path of one of its commands, for the caller to free; NULL outside a job, or without it. */
char *grid_engine_find_command(const char *name);

/* False if the job's parallel environment is known to take no tasks. It asks the master, once. */
bool grid_engine_controls_slaves(void);
