/* Changing the cores of a granted claim: its record, its locks, the claims nested in it, and the
 * word to its agent. */
#pragma once

#include "daemon/node/node.h"

/* Whether it may change at all: everything nested in it has to follow. */
bool move_is_possible(const struct node *node, const struct claim *claim);

/* Takes over `to`. After a failure the claim is as it was. */
int move_claim(struct node *node, struct claim *claim, struct pin_placement *to,
               struct pin_error *err);

/* Takes the cores of `cpus` from the claim's ranks. The caller leaves each rank at least one. */
int move_off(struct node *node, struct claim *claim, hwloc_const_bitmap_t cpus,
             struct pin_error *err);

/* Takes from the borrower's siblings those of `cpus` that they can spare. */
int move_lenders_off(struct node *node, const struct claim *borrower, hwloc_const_bitmap_t cpus,
                     struct pin_error *err);

/* For a restored claim: does what its last move had left to do when the daemon died. */
void move_finish(struct node *node, struct claim *claim);

/* Makes the claim's locks say which CPUs it has, and which of them are spare. */
void move_locks(struct node *node, struct claim *claim);

/* The same as the field "locks" of a reply, for an agent whose locks the daemon cannot reach. */
json_object *move_locks_to_json(const struct node *node, const struct claim *claim);
