/* What others are doing on the node, as far as placement cares. */
#pragma once

#include "libpin/sys/cpuset.h"

/* Reasons to avoid a core, the most important first. */
struct pin_penalty {
    unsigned holders;  /* others that run there: outweighs even straddling a cache */
    unsigned noise;    /* outweighs balance, like being an efficiency core */
    unsigned tiebreak; /* only breaks ties, and only in the balanced order */
};

/* Any pointer may be NULL for none. */
struct pin_occupancy {
    hwloc_const_bitmap_t taken; /* a core is out if one of its allowed CPUs is in here */
    hwloc_const_bitmap_t taken_gpus;
    const struct pin_penalty *penalties; /* one for each of topo->cores */
};
