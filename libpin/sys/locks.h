/* The locks by which the daemons of different users see each other's claims: bytes of a file,
 * counted from the descriptor's position. CPU n is byte n of the first range, or of the third if
 * its job would give it up. */
#pragma once

#include "libpin/sys/cpuset.h"

enum {
    PIN_LOCKS_FIRST_GPU = PIN_MAX_CPUS,
    PIN_LOCKS_FIRST_SPARE = 2 * PIN_MAX_CPUS,
    PIN_LOCKS_END = 3 * PIN_MAX_CPUS
};

/* Adds read locks on the bytes `first` + n for each n of the set. `fd` may be -1. */
void pin_locks_add(int fd, int first, hwloc_const_bitmap_t set);

/* Locks these CPUs and no others, with no moment at which one of them has no lock. */
void pin_locks_set_cpus(int fd, hwloc_const_bitmap_t firm, hwloc_const_bitmap_t spare);
