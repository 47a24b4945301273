/* Keeping a batch job's processes on its reservation: by a cgroup if possible, and otherwise by
 * affinity masks, which a patrol checks at intervals. */
#pragma once

#include "daemon/ledger.h"

/* `subtree` is that of cgroup_open(), or -1. The caller stores the reservation afterwards. */
int confine_process(struct claim *reservation, int subtree, pid_t pid, struct pin_error *err);

/* Carries its processes over from the CPUs `from` to those that it now has. */
void confine_move(const struct claim *reservation, int subtree, hwloc_const_bitmap_t from);

/* Whether any reservation has processes that are confined only by their masks. */
bool confine_needs_patrol(const struct ledger *ledger);

/* Moves threads that have left their reservation back into it. */
void confine_patrol(const struct ledger *ledger);
