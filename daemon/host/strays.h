/* Strays: processes of a batch job's user that were started outside the job, as by another
 * launcher's ssh, and are pinned onto another job's CPUs. Root has none, since the host's own
 * services are root's too. Nor is anything that Pin has placed a stray. */
#pragma once

#include "daemon/ledger/ledger.h"

/* One patrol's knowledge. Starts zeroed but for the ledger. */
struct strays {
    const struct ledger *ledger;
    struct room *rooms; /* one a reservation, measured when first needed */
    size_t nrooms;
};
void strays_clear(struct strays *strays);

/* For a process that is no reservation's member: the one that it should move into, or NULL. */
const struct claim *strays_destination(struct strays *strays, pid_t pid, uid_t uid);

/* For the same: whether it was moved into this reservation, which then had the CPUs `cpus`. */
bool strays_lives_in(const struct ledger *ledger, pid_t pid, const struct claim *reservation,
                     hwloc_const_bitmap_t cpus);
