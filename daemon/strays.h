/* Strays: processes of a batch job's user that were started outside the job, as by another
 * launcher's ssh, and are pinned onto another job's CPUs. Root has none, since the host's own
 * services are root's too. Nor is anything that Pin has placed a stray. */
#pragma once

#include "daemon/ledger.h"

/* For a process that is no reservation's member: the one that it should move into, or NULL. */
const struct claim *strays_destination(const struct ledger *ledger, pid_t pid, uid_t uid);

/* For the same: whether it was moved into this reservation, which then had the CPUs `cpus`. */
bool strays_lives_in(const struct ledger *ledger, pid_t pid, const struct claim *reservation,
                     hwloc_const_bitmap_t cpus);
