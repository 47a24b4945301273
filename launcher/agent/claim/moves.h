/* Applying a changed placement to the running ranks, and telling the user. */
#pragma once

#include "launcher/agent/claim/cores.h"
#include "launcher/agent/claim/rebind.h"

struct moves {
    const struct cores *cores;
    const pid_t *pids;     /* by local rank; 0 once it has ended */
    struct rebind *ranks;  /* by local rank */
    hwloc_bitmap_t former; /* every CPU that the claim had before a move */
};

/* It lasts as long as the process. */
void moves_init(struct moves *moves, const struct cores *cores, const pid_t pids[]);

/* Takes the ranks from `before`, which is NULL if they ran unpinned, to the claim's placement. */
void moves_apply(struct moves *moves, const struct pin_placement *before);
