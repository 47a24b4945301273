/* The parser's entry: turns a command line and its environment into a job description. */
#pragma once

#include "launcher/job/job.h"

/* Returns 0 if the job is to run, 1 after printing the help or the version, and -1 on bad input.
 * argv[0] is the name that pinrun was called by. The caller clears *job, whatever the result. The
 * error's text and job->warnings are safe to print. */
int cli_parse(struct job *job, int argc, char **argv, char **envp, struct pin_error *err);
