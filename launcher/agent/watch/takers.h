/* Who ran on a rank's CPUs while it waited for them, for --report. */
#pragma once

#include "libpin/sys/cpuuse.h"
#include "libpin/sys/json.h"

/* What one rank lost, by command and user. Zero it. */
struct takers {
    struct taker *items;
    size_t count;
};

/* A rank that has just waited. */
struct loser {
    struct takers *takers;
    hwloc_const_bitmap_t cpus;
    int64_t waited; /* nanoseconds */
};

/* Looks at the host, and blames the waiting on those that have run since the look before. This
 * process and its descendants are left out. */
void takers_look(struct pin_cpuuse *use, const struct loser losers[], size_t nlosers, size_t ncpus);

/* The few that took most, as usage.h has them; NULL if there are none. */
json_object *takers_to_json(struct takers *takers);
