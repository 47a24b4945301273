/* How the daemons of different users exclude each other: a claim holds read locks on its bytes of a
 * file that anyone can open; see libpin/sys/locks.h. They belong to the open file, which the job
 * inherits. Anyone can lock anything, so another's lock on an idle core stalls nobody. */
#pragma once

#include "libpin/sys/locks.h"

/* Opens the machine's lock file, or that of the folder `dir` unless it is -1. Returns -1 if it
 * cannot, which the other functions take as a file on which nothing is ever locked. */
int locks_open(int dir);

/* Opens the machine's lock file at a part that only the pretend machines of this host's name use.
 */
int locks_open_pretend(void);

/* Returns a new descriptor that holds these CPUs, or -1. */
int locks_take(int file, hwloc_const_bitmap_t cpus);

/* Also ends the locks of the job's copies of the descriptor. */
void locks_drop(int *held);

/* Removes from `cpus` those that only `file` holds, or nobody. */
void locks_keep_contested(int file, hwloc_bitmap_t cpus);
void locks_keep_contested_gpus(int file, hwloc_bitmap_t gpus);
void locks_keep_contested_spare(int file, hwloc_bitmap_t cpus);
