/* Carrying a rank's threads, and those of its children, over to its new CPUs. */
#pragma once

#include "libpin/place/placement.h"

/* What is known of one rank's moves. Zero until the first. */
struct rebind {
    hwloc_bitmap_t start, previous, current;
    int *images; /* where each CPU of `start` has gone, in order */
    int64_t moves;
};

void rebind_record(struct rebind *rebind, hwloc_const_bitmap_t from, hwloc_const_bitmap_t to);

/* Applies the last move to a process and its descendants, CPU for CPU. */
void rebind_process(const struct rebind *rebind, pid_t pid);

/* For a later thread with this mask: a runtime that binds its threads still uses the CPUs that it
 * saw at its start. Returns whether it has changed the thread's mask, and `mask` with it. */
bool rebind_late_thread(const struct rebind *rebind, pid_t process, pid_t thread,
                        hwloc_bitmap_t mask);

/* Moves the memory of a process and its descendants to other NUMA nodes, in the background. */
void rebind_memory(pid_t pid, hwloc_const_bitmap_t from, hwloc_const_bitmap_t to);
