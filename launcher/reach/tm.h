/* TM, the task interface of Torque and OpenPBS, whose library is loaded when it is needed. Its
 * calls block, print and keep a socket, so they are for a process that soon exits. */
#ifndef PINRUN_TM_H
#define PINRUN_TM_H

#include "launcher/util/alloc.h"

struct tm_order {
    const char *host; /* NULL: the order has been withdrawn */
    char **argv;
    struct strings env; /* added to the job's; unlike arguments, other users cannot read it */
};

enum tm_outcome {
    TM_FAILED,   /* the batch system would not */
    TM_DECLINED, /* it could not be asked */
};

typedef void tm_report_t(size_t order, enum tm_outcome outcome, const char *why);

/* Starts a task for each order, and reports those that it knows not to have started. */
void tm_carry_out(const struct tm_order orders[], size_t count, tm_report_t *report);

/* This host's name among the job's hosts. The caller frees it. */
char *tm_home(void);

#endif
