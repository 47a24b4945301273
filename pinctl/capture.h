/* Running a program for its output. */
#pragma once

#include "libpin/sys/base.h"

#define CTL_NO_DEADLINE INT64_MAX

/* Returns what it printed, which the caller frees, and its wait status in *status unless that is
 * NULL. A program that still runs at the deadline, a time of pin_now(), is killed, and that is a
 * failure. */
char *ctl_capture(const char *const argv[], int64_t deadline, int *status, struct pin_error *err);
