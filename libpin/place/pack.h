/* Bin packing, for ranks of several widths that did not fit their caches one by one. */
#pragma once

#include "libpin/place/pick.h"

/* Seeks for each rank wider than a core a region of at most that `straddle`, such that they all
 * fit, and stores it in homes[rank]. The rules have one pool, and the picker has begun one of
 * them. Returns 1 for found, 0 for none within a bounded search, and -1 if memory ran out. */
int pin_pack(const struct pin_picker *picker, const struct pin_rules *rules, unsigned straddle,
             struct pin_span homes[]);
