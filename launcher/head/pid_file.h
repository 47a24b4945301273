/* Telling a script pinrun's process id. */
#pragma once

#include "libpin/sys/base.h"

/* As in Open MPI, "-" is standard output and "+" standard error. */
int pid_file_write(const char *path, struct pin_error *err);
