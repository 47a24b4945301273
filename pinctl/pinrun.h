/* What pinctl leaves to pinrun: running commands, and reaching other hosts. */
#pragma once

#include <limits.h>

#include "libpin/sys/base.h"

/* The pinrun of this release, whatever PATH holds. */
int ctl_find_pinrun(char path[PATH_MAX], struct pin_error *err);
