/* Chooses each segment's hosts: those typed, else a variable's, the batch job's or this one. */
#ifndef PINRUN_CLI_HOSTS_H
#define PINRUN_CLI_HOSTS_H

#include "launcher/cli/command.h"

/* Fills the job's hosts, entries, locations and batch_cpus, and its segments' hosts. */
int hosts_resolve(struct parser *p, const struct command *command);

#endif
