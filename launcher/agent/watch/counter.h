/* Counting what a claim holds, and what this process's descendants use. The head is told for the
 * job's history, and the system daemon for the user's account. Both hear of it now and then, so
 * that little is lost with a host or a head. */
#pragma once

#include "launcher/agent/watch/descendants.h"
#include "launcher/agent/watch/gpu_load.h"
#include "launcher/agent/watch/memory.h"
#include "launcher/job/tally.h"

/* Zero is one that does not run. */
struct counter {
    const struct cores *cores;
    const struct memory *memory; /* of the ranks; NULL for a sweep's tasks */

    struct event *timer;
    struct tally tally;
    struct tally told;  /* to the daemon */
    int64_t held_cores; /* since `counted` */
    int64_t began, counted;
    int64_t earlier_cpu_ms; /* of children from before */
    int64_t exited_bytes;   /* the peaks of the ranks that have exited */
    struct descendants living;
    struct gpu_load gpu_load;
};

/* Set the fields above the gap, and zero the rest. */
void counter_start(struct counter *counter);

/* Call it when the claim has changed. */
void counter_update(struct counter *counter);

void counter_add_rank(struct counter *counter, size_t local_rank, const struct rusage *used);

/* Once the processes have been reaped, and before the claim is given up. */
void counter_stop(struct counter *counter);
