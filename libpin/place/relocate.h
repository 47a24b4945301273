/* Changing a running job's placement core by core, so that as little as possible moves. */
#pragma once

#include "libpin/place/occupancy.h"
#include "libpin/place/placement.h"
#include "libpin/place/view.h"

struct pin_relocation {
    const struct pin_view *view;
    struct pin_placement *placement;
    hwloc_bitmap_t vacant; /* CPUs of the cores to take; each leaves when it is taken */
    const struct pin_penalty *penalties; /* one a core, or NULL */
    bool near_only;                      /* take no core that is away from the rank's memory */
    bool keeps_threads; /* take no core with fewer hardware threads than the one that is left */
    struct pin_free_memory *memory; /* or NULL; a rank goes only to a node that has `rank_memory` */
    int64_t rank_memory;
};

/* These return 1 if they took a core, 0 if none would do, and -1 if memory ran out. */

/* Moves whatever is on one of a rank's cores to the vacant core that is nearest to the rank's
 * memory and to its cores outside `leaving`. */
int pin_relocate_core(const struct pin_relocation *how, size_t rank, size_t core,
                      hwloc_const_bitmap_t leaving);

/* Gives a rank one more core, chosen likewise. */
int pin_relocate_widen(const struct pin_relocation *how, size_t rank);
