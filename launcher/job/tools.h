/* The tools that are put before some ranks' programs. job->tools has each as "RANKS:COMMAND", where
 * RANKS is "all" or a list such as "0,4-7", and quotes and backslashes work as in a shell. */
#pragma once

#include "launcher/util/alloc.h"

/* Sets *nranks to the size that a job needs to have each rank that is named. */
int tool_check(const char *tool, size_t *nranks, struct pin_error *err);

/* The command of the first tool that names the rank; empty if none does. */
struct strings tools_command(const struct strings *tools, int rank);
