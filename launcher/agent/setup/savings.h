/* When a host's ranks get the start-up variables and the topology; pin-tuning(7) has the rules. */
#pragma once

#include "launcher/agent/setup/part.h"

/* Once the programs have their environments. A part that is `alone` in its job is tuned at once. */
void savings_init(struct part *part, bool alone);

/* Sets the start-up variables, unless that is done. `absent` is the hardware that no host has. */
void savings_tune(struct part *part, unsigned absent);

/* Points libraries that ask no launcher for the topology at a file in the job's `folder`. */
void savings_export_topology(struct part *part, const char *folder);

/* The file for a library that asks by PMI, or NULL if it had better search by itself. */
const char *savings_topology_file(const struct part *part, const char *folder);
