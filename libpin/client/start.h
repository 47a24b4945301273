/* Starting a daemon on demand. */
#pragma once

#include <limits.h>

#include "libpin/sys/base.h"

/* Starts pind in the folder, on which the caller holds flock(), and returns once it listens. The
 * daemon keeps the lock through its copy of the descriptor. */
int pin_start_daemon(int dir, int timeout_ms, struct pin_error *err);

/* The pind of this installation, for posix_spawnp(). The result may point into `path`. */
const char *pin_find_daemon(char path[PATH_MAX]);
