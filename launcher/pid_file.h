/* Telling a script pinrun's process id. */
#ifndef PINRUN_PID_FILE_H
#define PINRUN_PID_FILE_H

#include "libpin/base.h"

/* As in Open MPI, "-" is standard output and "+" standard error. */
int pid_file_write(const char *path, struct pin_error *err);

#endif
