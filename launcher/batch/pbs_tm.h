/* TM, the task interface of Torque and OpenPBS, whose library is loaded when it is needed. Its
 * calls block, print and keep a socket, so they are made in a child that soon exits. */
#pragma once

#include "launcher/util/alloc.h"

struct tm_request {
    const char *host;
    char **argv;
    struct strings env; /* added to the job's; unlike arguments, other users cannot read it */
};

enum tm_outcome {
    TM_REFUSED,     /* PBS was asked, and did not start the task */
    TM_UNAVAILABLE, /* it could not be asked */
};

typedef void tm_report_t(size_t request, enum tm_outcome outcome, const char *why);

/* Starts a task for each request, and reports those that it knows not to have started. */
void tm_start_tasks(const struct tm_request requests[], size_t count, tm_report_t *report);

/* This host's name among the job's hosts. The caller frees it. */
char *tm_host_name(void);
