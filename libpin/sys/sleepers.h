/* Telling the few pinned threads of a process that run from the many that sleep. The process's
 * CPU time is the sum of its threads', so while the watched ones account for it, the others are not
 * read. */
#pragma once

#include <time.h>

#include "libpin/sys/cpuset.h"
#include "libpin/sys/proc.h"

struct pin_known_thread {
    pid_t id;
    bool is_watched;
    bool shows_mask; /* it is the first with its mask, and so is always watched */
    struct pin_clocks clocks;
    int64_t ran_at;    /* when it was last found to have run, if that was lately; or 0 */
    int64_t unwatched; /* for how long it was lately runnable unseen, if the last update found it */
};

/* Zero it before the first update, except for the first field. */
struct pin_sleepers {
    hwloc_const_bitmap_t machine;     /* a thread with a narrower mask is pinned */
    struct pin_known_thread *threads; /* the watched ones first */
    size_t count, nwatched;
    int64_t others;    /* the CPU time of the process, less that of the watched threads */
    bool are_all_read; /* by the last update */
};

struct pin_process_clock {
    clockid_t id;
    int64_t time; /* nanoseconds, or -1 */
};

/* Sets clock->time, and clock->id if that is 0. */
void pin_process_clock_read(struct pin_process_clock *clock, pid_t pid);

/* Afterwards, every pinned thread is watched that is new and runnable, or that the kernel has
 * lately charged for running. `clock` has just been read. Returns -1 if memory ran out. */
int pin_sleepers_update(struct pin_sleepers *sleepers, pid_t pid, size_t nthreads,
                        struct pin_process_clock clock, int64_t now);
void pin_sleepers_clear(struct pin_sleepers *sleepers);
