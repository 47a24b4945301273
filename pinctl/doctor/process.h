/* What /proc tells of one suspect. Whatever is gone or hidden reads as nothing. */
#ifndef PINCTL_DOCTOR_PROCESS_H
#define PINCTL_DOCTOR_PROCESS_H

#include "pinctl/doctor/sample.h"

/* Totals since it started, with CPU times in ticks and the runnable time in milliseconds. */
struct usage process_totals(const struct suspect *suspect);

/* What it used in the `ms` since those totals were read. */
struct usage process_usage(const struct suspect *suspect, const struct usage *before, int64_t ms);

/* Its soft limit on locked memory, in bytes. */
int64_t process_memlock(const struct suspect *suspect);

/* Adds to `cpus` the masks of its threads that reach outside its job's CPUs. */
int process_find_strays(const struct suspect *suspect, hwloc_bitmap_t cpus);

/* Fills suspect->memory, on a machine with several NUMA nodes. The kernel walks the page tables for
 * this, which takes milliseconds a gigabyte. Like the last, it returns -1 if memory ran out. */
int process_locate_memory(const struct sample *sample, struct suspect *suspect);

#endif
