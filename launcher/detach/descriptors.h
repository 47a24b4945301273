/* What a detached job keeps open. It holds nothing whose reader waits for it, as sshd and $(...)
 * do, and takes no input from its caller. */
#pragma once

#include <limits.h>

#include "launcher/job/job.h"

/* Before the fork: leaves stdin as it is only if that is meant for the job. */
int descriptors_choose_input(const struct job *job);

/* Appends to `chosen` or, if that is NULL, makes a new file. Puts its full name into `path`. */
int descriptors_open_output(const char *chosen, const char *id, char path[PATH_MAX],
                            struct pin_error *err);

/* Takes over `output` as stdout and stderr, and closes the others that `argv` does not name. */
int descriptors_leave_login(int output, char **argv, struct pin_error *err);
