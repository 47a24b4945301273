/* The command line of a command that takes jobs. */
#pragma once

#include "pinctl/args.h"

/* Options may stand before and after the jobs, which are moved to the start of `args` and end with
 * NULL. There must be at least one, and no more than `most`. Returns as ctl_parse(). */
int jobs_parse(const char *command, char **args, struct ctl_option options[], size_t noptions,
               size_t most);
