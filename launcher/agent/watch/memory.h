/* The ranks' memory: holding them to their claim and to --mem-limit, warning before it runs out,
 * and knowing when the kernel has killed one. */
#pragma once

#include <sys/resource.h>

#include "launcher/agent/claim/cores.h"
#include "launcher/agent/watch/failures.h"
#include "launcher/agent/watch/holdings.h"
#include "launcher/agent/watch/shortage.h"

struct memory {
    struct failures *failures;
    const struct cores *cores;
    const pid_t *pids; /* by local rank; 0 once it has ended */

    struct event *timer;
    int64_t interval;
    struct memory_history *histories; /* by local rank */
    int64_t kills[2];                 /* by the kernel, up to the last look and the one before */
    int64_t enforced_at; /* when the kernel was seen to have killed for the claim, or 0 */
    int64_t host_due,
        held_at_look; /* the next look at the host, and the ranks' bytes at the last */
    struct holdings holdings;
    struct shm_files files;
    struct shortage shortage;
};

/* Set the fields above the gap first, and call it before any rank starts. */
void memory_watch(struct memory *memory, struct event_base *base);

/* Once the ranks have their pids. */
void memory_on_started(struct memory *memory);

/* Once the rank has ended, but before it is reaped. */
void memory_last_look(struct memory *memory, size_t local_rank);

/* Blames the rank if the kernel killed it for lack of memory. `status` is wait4()'s. */
void memory_on_exit(struct memory *memory, size_t local_rank, int status,
                    const struct rusage *used);

/* Bytes: the most that the rank's processes were seen to hold together. */
int64_t memory_peak(const struct memory *memory, size_t local_rank);
