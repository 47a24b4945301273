/* What others are doing on the node, as far as placement cares. */
#pragma once

#include "libpin/sys/cpuset.h"

/* Reasons to avoid a core, the most important first. */
struct pin_penalty {
    unsigned holders;  /* others that run there: outweighs even straddling a cache */
    unsigned noise;    /* outweighs balance, like being an efficiency core */
    unsigned tiebreak; /* only breaks ties, and only in the balanced order */
};

enum { PIN_MAX_NUMA_NODES = 1024 };

/* What is neither in use nor claimed, by the operating system's number of the NUMA node. */
struct pin_free_memory {
    int64_t bytes[PIN_MAX_NUMA_NODES];
};

/* Any pointer may be NULL for none. */
struct pin_occupancy {
    hwloc_const_bitmap_t taken; /* a core is out if one of its allowed CPUs is in here */
    hwloc_const_bitmap_t taken_gpus;
    const struct pin_penalty *penalties;  /* one for each of topo->cores */
    const struct pin_free_memory *memory; /* only steers: whether it fits is for the caller */
};
