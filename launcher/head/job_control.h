/* The head's signals and job control while a rank is in its process group, at its terminal. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct job_control {
    int fd;
    pid_t holder; /* a group of the job's that had the foreground when the job stopped; or 0 */
};

/* Between these, the head leaves Ctrl-Z to the rank; Ctrl-C and Ctrl-\ too, unless they are to end
 * the job. */
void job_control_start(struct job_control *control, int fd, bool keys_end_job);
void job_control_stop(void);

void job_control_suspend(struct job_control *control);
void job_control_resume(struct job_control *control);
