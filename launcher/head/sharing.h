/* The head's signals and job control while a rank is in its process group, at its terminal. */
#pragma once

#include <sys/types.h>

struct sharing {
    int fd;
    pid_t holder; /* a group of the job's that had the foreground when the job stopped; or 0 */
};

/* Between these, the head ignores the signals that keys send. */
void sharing_start(struct sharing *sharing, int fd);
void sharing_stop(void);

void sharing_suspend(struct sharing *sharing);
void sharing_resume(struct sharing *sharing);
