/* Foreign load: other launchers' pinned processes, and the jobs of other users' daemons. */
#pragma once

#include "daemon/host/cpuload.h"
#include "daemon/ledger/queue.h"
#include "libpin/sys/procscan.h"
#include "libpin/sys/user.h"

struct foreign {
    const struct ledger *ledger;
    int lock_file;
    pid_t daemon, client, client_parent; /* not load: they run only for this request */
    struct pin_procscan scan;
    struct cpuload cpuload;
    bool load_is_recent; /* its percentages are of the last moments, not of hours */

    /* Filled by foreign_get_load(); the arrays have an entry for each core. */
    hwloc_bitmap_t taken;
    hwloc_bitmap_t busy_locks; /* of those, the ones that another daemon's job works on */
    hwloc_bitmap_t spare;      /* and the ones that another daemon's job would give up */
    struct pin_penalty *penalties;
    const struct pin_process *
        *occupants; /* NULL where the core is free or only known to be locked */
};

/* A batch job's own processes are no load to the node, but they are to a launch inside that job. */
enum foreign_scope { FOREIGN_TO_NODE, FOREIGN_IN_RESERVATIONS };

/* Borrows the ledger and the file. The caller clears *foreign whatever the result. */
int foreign_init(struct foreign *foreign, const struct ledger *ledger, const struct pin_topo *topo,
                 int lock_file, enum foreign_scope scope, struct pin_error *err);
void foreign_clear(struct foreign *foreign);

/* Scans the machine's threads. `client` may be 0. */
int foreign_scan(struct foreign *foreign, pid_t client, struct pin_error *err);

/* The load on a job that may use `allowed` (NULL: all), from the last scan and the present locks.
 * *load lasts until the next call. */
int foreign_get_load(struct foreign *foreign, hwloc_const_bitmap_t allowed, struct load *load,
                     struct pin_error *err);

/* Whether a thread counts as busy on this core, as of foreign_get_load(). */
bool foreign_is_on(const struct foreign *foreign, const struct pin_process *process, size_t core);

/* Sets `cpus` to those of claim->locks that another daemon's job holds too. */
int foreign_contested(const struct foreign *foreign, const struct claim *claim,
                      hwloc_bitmap_t cpus);

/* Removes from `cpus` those that another daemon's job is about to leave to the claim. */
int foreign_drop_spare(const struct foreign *foreign, const struct claim *claim,
                       hwloc_bitmap_t cpus);

/* Removes from `gpus` all but those that another daemon's job holds, as seen through `file`. */
int foreign_keep_gpus(const struct ledger *ledger, int file, hwloc_bitmap_t gpus);

/* Whether another daemon locked one of the claim's CPUs between foreign_get_load() and the taking
 * of claim->locks. */
bool foreign_raced(const struct foreign *foreign, const struct claim *claim);

struct pin_user_name foreign_user_name(pid_t pid); /* "?" if the process is gone */
