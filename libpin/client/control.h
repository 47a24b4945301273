/* A job's control file, through which pinctl finds and steers it without a daemon.
 *
 * It is a file in memory that the head holds open and locked. So the kernel shows it, under /proc,
 * only to the job's owner and root, tells who the head is, and removes it when the head is gone.
 * Both sides append lines of JSON; pind-formats(5) lists them. SIGCONT tells the head to read. */
#pragma once

#include <signal.h>

#include "libpin/sys/json.h"

#define PIN_CONTROL_NAME "pin-job"

enum { PIN_CONTROL_VERSION = 1 };

enum pin_job_state {
    PIN_JOB_STARTING, /* it has no place in a queue yet */
    PIN_JOB_WAITING,
    PIN_JOB_RUNNING,
};
extern const char *const pin_job_state_names[]; /* ends with NULL */

/* Makes the calling process a head. Takes over the first line. Returns the descriptor, or -1. */
int pin_control_create(json_object *description);

/* Takes over the line. Returns -1, with errno set, if it was not written. */
int pin_control_append(int fd, json_object *line);

/* The line at *offset, which it moves on; NULL at the end. The caller frees it. */
json_object *pin_control_read(int fd, off_t *offset);

/* The pid of the head, or 0 if it has ended. */
pid_t pin_control_head(int fd);

/* Blocks until the head has ended. */
int pin_control_await_end(int fd);

/* After one of these, ranks that stay are killed. Any other is only passed on to them. */
static inline bool pin_signal_ends_job(int signal)
{
    return signal == SIGINT || signal == SIGTERM || signal == SIGQUIT || signal == SIGHUP ||
           signal == SIGKILL;
}
