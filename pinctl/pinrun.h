/* What pinctl leaves to pinrun: running commands, and reaching other hosts. */
#pragma once

#include <limits.h>

#include "libpin/sys/json.h"

/* The pinrun of this release, whatever PATH holds. */
int ctl_find_pinrun(char path[PATH_MAX], struct pin_error *err);

/* The JSON of `status --hosts`, which the caller frees. If it fails with PIN_INVALID, pinrun has
 * already said why. */
json_object *ctl_ask_hosts(const char *hosts, struct pin_error *err);
