/* Unpinned load: busy processes outside Pin's jobs that may run on every CPU. The daemon does not
 * watch them, since it places nothing by them, so pinctl measures them itself. */
#pragma once

#include "libpin/sys/cpuuse.h"
#include "libpin/sys/json.h"

/* Whether the process is no part of the kernel or of this command, and has used `percent` of a
 * CPU. One that wanted a CPU all the time counts however little it got. */
bool unpinned_is_busy(const struct pin_cpuuse *use, const struct pin_cpuuse_process *process,
                      int percent);

/* Whether such a process is unpinned load on the host of this status. -1 if memory ran out. */
int unpinned_is_load(const struct pin_cpuuse *use, pid_t pid, json_object *status);

/* Gives the status its list "unpinned", as of the last two looks. */
int unpinned_add(json_object *status, const struct pin_cpuuse *use, struct pin_error *err);
