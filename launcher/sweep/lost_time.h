/* How much of a task's time its cores spent on other work and on interrupts. */
#pragma once

#include <sys/resource.h>

#include "libpin/place/placement.h"
#include "libpin/sys/cputime.h"

/* Zero it. */
struct lost_time {
    bool is_measuring, last_was_short;
    struct pin_cputime at_start; /* of the domain's CPUs together */
    int64_t used;                /* milliseconds of CPU time, by the task */
    bool was_preempted;          /* more often than it slept */
};

void lost_time_begin(struct lost_time *lost, const struct pin_domain *domain);
void lost_time_on_exit(struct lost_time *lost, const struct rusage *used);

/* Of the task's `elapsed` milliseconds; -1 if that was not measured. */
int64_t lost_time_end(struct lost_time *lost, const struct pin_domain *domain, int64_t elapsed);
