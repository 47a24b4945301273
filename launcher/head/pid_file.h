/* Telling a script pinrun's process id. */
#ifndef PINRUN_HEAD_PID_FILE_H
#define PINRUN_HEAD_PID_FILE_H

#include "libpin/sys/base.h"

/* As in Open MPI, "-" is standard output and "+" standard error. */
int pid_file_write(const char *path, struct pin_error *err);

#endif
