/* The value of --since. */
#pragma once

#include "libpin/sys/base.h"

/* Reads a date, a time of today, or a time ago, as milliseconds since 1970. NULL gives 0. Returns
 * 0, or CTL_EXIT_USAGE after a message. */
int since_parse(const char *text, int64_t now, int64_t *date);
