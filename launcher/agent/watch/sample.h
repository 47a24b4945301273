/* How long each of a rank's threads has run, and waited for a CPU, between two looks. */
#pragma once

#include "libpin/sys/proc.h"

struct thread_clocks {
    pid_t process, thread;
    struct pin_clocks total, recent; /* the second since the look before */
    bool is_new;
    int file;
};

/* Zero it, and set `time`. */
struct clock_sample {
    struct thread_clocks *threads; /* by id */
    size_t nthreads;
    int64_t time;
    int64_t span; /* nanoseconds since the look before */
};

/* Looks at the process and its descendants. Unless `has_births`, it need not search for them
 * again. */
void clock_sample_take(struct clock_sample *sample, pid_t pid, bool has_births);
