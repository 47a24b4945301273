/* Keeping a batch job's processes on its reservation: by a cgroup if possible, and otherwise by
 * affinity masks, which a patrol checks at intervals. */
#pragma once

#include "daemon/ledger/ledger.h"

/* Whether Pin confines its processes, and not the batch system or, on a pretend machine, nobody. */
bool confine_is_ours(const struct claim *reservation);

/* `subtree` is that of cgroup_open(), or -1. The caller stores the reservation afterwards. */
int confine_process(struct claim *reservation, int subtree, pid_t pid, struct pin_error *err);

/* Gives the process all of the reservation's CPUs, in place of a mask that it has inherited. */
void confine_widen(const struct claim *reservation, pid_t pid);

/* Carries its threads over from the CPUs `from` to those that it now has, CPU for CPU. A thread
 * that its agent has already moved stays as it is. */
void confine_move(const struct ledger *ledger, const struct claim *reservation, int subtree,
                  hwloc_const_bitmap_t from);

/* Whether there is a reservation on real CPUs. */
bool confine_needs_patrol(const struct ledger *ledger);

/* Moves threads that have left their reservation back into it, and strays into their user's. */
void confine_patrol(const struct ledger *ledger);
