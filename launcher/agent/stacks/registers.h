/* What the tracer has to know of the processor. */
#pragma once

#include "libpin/sys/json.h"

/* Both give {pc, values}, whose keys are DWARF's numbers of registers; or NULL. */

/* Of a thread that is traced, and has stopped. */
json_object *registers_of_stopped(pid_t thread);

/* Of one that sleeps in the kernel, which tells only its program counter and stack pointer. */
json_object *registers_of_sleeping(pid_t thread);

/* A few system calls, such as epoll_wait(), fail with EINTR after any stop. This has a stopped
 * thread repeat its call instead, unless a signal's handler runs first. */
void registers_restart_call(pid_t thread);
