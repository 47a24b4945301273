/* Measuring ranks for --report. The kernel sums up most figures when a process ends, but the time
 * spent waiting for a CPU goes with each thread, so that is sampled. */
#pragma once

#include <sys/resource.h>

#include "launcher/agent/setup/part.h"
#include "libpin/place/placement.h"

struct meter;

/* `placement` is NULL if the job runs unpinned; `pids` is by local rank, 0 unless it is running. */
struct meter *meter_create(struct event_base *base, const struct part *part,
                           const struct pin_placement *placement, const pid_t pids[]);
void meter_set_placement(struct meter *meter, const struct pin_placement *placement); /* moved */
void meter_stop(struct meter *meter);

/* Once the rank has ended, but before it is reaped. */
void meter_last_look(struct meter *meter, size_t local_rank);

/* Sends FRAME_USED. `peak` is the most memory that its processes were seen to hold together. */
void meter_send(struct meter *meter, size_t local_rank, const struct rusage *used, int64_t peak,
                int64_t moves, const struct uplink *up);
