/* The locks by which the daemons of different users see each other's claims. CPU n is byte n of a
 * file, counted from the descriptor's position, and GPU n is byte PIN_MAX_CPUS + n. */
#pragma once

#include "libpin/sys/cpuset.h"

enum { PIN_LOCKS_FIRST_GPU = PIN_MAX_CPUS };

/* Adds read locks on the bytes `first` + n for each n of the set. `fd` may be -1. */
void pin_locks_add(int fd, int first, hwloc_const_bitmap_t set);

/* Locks these CPUs, and then unlocks all others. */
void pin_locks_set_cpus(int fd, hwloc_const_bitmap_t cpus);
