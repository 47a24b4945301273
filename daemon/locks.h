/* How the daemons of different users exclude each other: CPU n is byte n of a file that anyone
 * can open, and a claim holds read locks on its bytes. They belong to the open file, which the
 * job inherits. Anyone can lock anything, so another's lock only ever counts as foreign load. */
#pragma once

#include "libpin/sys/cpuset.h"

/* Opens the machine's lock file, or that of the folder `dir` unless it is -1. Returns -1 if it
 * cannot, which the other functions take as a file on which nothing is ever locked. */
int locks_open(int dir);

/* Returns a new descriptor that holds these CPUs, or -1. */
int locks_take(int file, hwloc_const_bitmap_t cpus);

/* Also ends the locks of the job's copies of the descriptor. */
void locks_drop(int *held);

/* Removes from `cpus` those that only `file` holds, or nobody. */
void locks_keep_contested(int file, hwloc_bitmap_t cpus);
