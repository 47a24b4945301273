/* One round of repin: take the stacks of a sample apart, and say what moved. */
#ifndef PINCTL_DOCTOR_UNSTACK_H
#define PINCTL_DOCTOR_UNSTACK_H

#include "pinctl/doctor/sample.h"

/* What the user asked for. */
struct unstack_order {
    bool dry_run;
    bool watch; /* rounds repeat, so say nothing of the processes that stay */
    struct named_process {
        pid_t pid;
        int64_t started;
    } * named; /* only these, whatever started them; if there are none, other launchers' ranks */
    size_t nnamed;
};

/* Returns how many processes stay stacked that the order covers, or -1. In a watch, a move that
 * failed is an error, so that the caller can tell of it just once. */
int unstack(struct sample *sample, const struct unstack_order *order, struct pin_error *err);

#endif
