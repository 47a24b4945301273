/* How each CPU has spent its time, from /proc/stat. */
#pragma once

#include "libpin/sys/base.h"

/* Idle time is exact to the tick, which is usually 10 ms; the others may be sampled. Time that a
 * hypervisor took away is in none of them. */
struct pin_cputime {
    int64_t user, system, interrupt, idle;
};

/* Fills cpus[n] with CPU n's ticks since boot. The entries of offline CPUs stay as they are. */
int pin_cputime_read(struct pin_cputime cpus[], size_t ncpus, struct pin_error *err);

/* The time between two readings in percent, each rounded down. A CPU that has counted no tick
 * between them reads as idle. */
struct pin_cputime pin_cputime_percent(const struct pin_cputime *before,
                                       const struct pin_cputime *after);
