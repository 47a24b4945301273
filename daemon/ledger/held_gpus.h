/* The GPUs that a claim's client has seen in use outside Pin. The daemon cannot check that, so it
 * keeps only that claim off them. It is not stored: a client looks again before it takes a grant.
 */
#pragma once

#include "libpin/place/request.h"

struct held_gpus {
    struct held_gpu {
        unsigned index; /* in topo->gpus */
        char holder[112];
    } * items;
    size_t count;
    bool shares; /* it takes them rather than wait */

    /* Of the last request. */
    bool has_freed;    /* a card that was held no longer is */
    bool spoils_grant; /* it has found one of the granted cards held */
};

struct claim;

/* Adds to the GPUs that are `taken` the held ones, except those that the claim needs and may share.
 * Returns -1 if memory ran out. */
int held_gpus_add(hwloc_bitmap_t taken, const struct claim *claim, const struct pin_topo *topo);
