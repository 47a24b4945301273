/* Whether a waiter would have room if only some of the holders stayed. */
#pragma once

#include "daemon/ledger/ledger.h"

/* Says whether a holder stays. `time` is the caller's. */
typedef bool room_filter(const struct claim *holder, const struct claim *waiter, int64_t time);

/* `taken` is in the way too, and may be NULL. If memory runs out, the answer is yes. */
bool room_suffices(const struct ledger *ledger, const struct claim *waiter, room_filter *stays,
                   int64_t time, hwloc_const_bitmap_t taken);

/* Returns 1 if it has filled *placement, 0 if the waiter does not fit, and -1 if memory ran out. */
int room_place(const struct ledger *ledger, const struct claim *waiter,
               const struct pin_occupancy *occupancy, struct pin_placement *placement);

/* Adds the CPUs of all the holders that the waiter competes with. Returns -1 if memory ran out. */
int room_add_held(hwloc_bitmap_t cpus, const struct ledger *ledger, const struct claim *waiter);

/* How many of the cores that the waiter could use have none of the CPUs `held`. */
size_t room_count_cores(const struct ledger *ledger, const struct claim *waiter,
                        hwloc_const_bitmap_t held);
