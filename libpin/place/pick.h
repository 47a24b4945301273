/* Choosing the best free cores for one rank after another. */
#pragma once

#include "libpin/place/devices.h"
#include "libpin/place/occupancy.h"
#include "libpin/place/rules.h"

enum { PIN_NOBODY = -1 };

/* The levels that a domain should not straddle, and that a job is balanced over. */
enum { PIN_BOUNDARIES = 3 };

struct pin_picker {
    const struct pin_topo *topo;
    const struct pin_rule *rule;
    int *owners;                      /* the rank of each of topo->threads, or PIN_NOBODY */
    unsigned straddle;                /* the most boundaries that a domain has had to cross */
    struct pin_free_gpus gpus;        /* what the ranks picked so far are likely to leave */
    struct pin_candidate *candidates; /* by core */
    struct pin_region *regions;
    size_t nregions;
    size_t *lists; /* room for the regions' cores */
};

/* Cores are out if they are taken, or touched by `named`. The caller clears *picker, whatever the
 * result. Fails if memory ran out. */
int pin_picker_init(struct pin_picker *picker, const struct pin_view *view,
                    const struct pin_occupancy *occupancy, hwloc_const_bitmap_t named,
                    const struct pin_free_gpus *gpus);
void pin_picker_clear(struct pin_picker *picker);

/* The calls below are about the ranks, the pool and the units of the rule given here. */
void pin_picker_begin(struct pin_picker *picker, const struct pin_rule *rule);

size_t pin_picker_room(const struct pin_picker *picker, struct pin_span span);

/* The fewest holders of a core that has room. */
unsigned pin_picker_holders(const struct pin_picker *picker, struct pin_span span);

/* Gives a rank the best `width` units in `within`, if it has that many. */
bool pin_pick(struct pin_picker *picker, size_t rank, size_t width, struct pin_span within);

/* Gives a rank one CPU, if that is free. */
bool pin_pick_cpu(struct pin_picker *picker, size_t rank, int cpu);

/* Takes back what one rank got on a core. */
void pin_unpick(struct pin_picker *picker, size_t rank, size_t core);

/* How many boundaries run through a span. */
unsigned pin_straddle(const struct pin_topo *topo, struct pin_span span);
