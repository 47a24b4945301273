/* Which claims share cores, and telling them. */
#pragma once

#include "daemon/node/node.h"

/* The CPUs that the claims with one parent hold. Zero it, and end it with overlap_clear(). */
struct overlap {
    bool is_known; /* to be reset when a claim changes */
    const struct claim *parent;
    bool skips_suspended; /* batch jobs */
    hwloc_bitmap_t once, twice;
};
void overlap_clear(struct overlap *overlap);

/* Makes it that of the claim and its siblings. Returns -1 if memory ran out. */
int overlap_find(struct overlap *overlap, const struct ledger *ledger, const struct claim *claim,
                 bool skips_suspended);

/* Sets `cpus` to the claim's that a sibling holds too, or that have foreign load as of the last
 * scan. `overlap` is that of the claim. */
int sharing_find(hwloc_bitmap_t cpus, struct node *node, const struct claim *claim,
                 const struct overlap *overlap);

/* Stores whether the claim shares, and has its agent ask. */
void sharing_set(struct node *node, struct claim *claim, bool shared);

/* To be called when a claim has come to lie on others' cores. */
void sharing_begin(struct node *node, struct claim *claim);

/* Makes the sweeps on the claim's cores give way after their tasks. */
void sharing_recall_sweeps(struct node *node, const struct claim *claim);

/* Adds to a reply whether the claim shares "with_batch_job", or only "with_own_worlds". */
void sharing_put_kind(json_object **reply, const struct ledger *ledger, const struct claim *claim);
