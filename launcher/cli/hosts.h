/* Chooses each segment's hosts: those typed, else a variable's, the batch job's or this one. */
#pragma once

#include "launcher/cli/command.h"

/* Fills the job's hosts, entries, locations and batch_cpus, and its segments' hosts. */
int hosts_resolve(struct parser *p, const struct command *command);
