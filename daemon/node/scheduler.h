/* Getting cores for one claim: the queue's rules, with the node's drains, foreign load and
 * locks. */
#pragma once

#include "daemon/node/node.h"

/* The foreign load that counts for a claim. NULL for a launch inside a rank, which divides that
 * rank's cores whoever else is on them. */
struct foreign *scheduler_foreign_for(struct node *node, const struct claim *claim);

/* Works out what a claim needs of this machine, less its drained cores. */
int scheduler_fit(struct node *node, struct claim *claim, struct pin_error *err);

/* Scans the machine's threads, if foreign load counts for the claim. */
int scheduler_scan(struct node *node, const struct claim *claim, struct pin_error *err);

/* What the claim has to reckon with, as of the last scan. *load lasts until the next call. */
int scheduler_get_load(struct node *node, const struct claim *claim, struct load *load,
                       struct pin_error *err);

/* Locks, stores and grants a waiter's cores, as of the last scan. Fails with PIN_FULL if it has to
 * wait on. */
int scheduler_grant(struct node *node, struct claim *claim, struct pin_error *err);

/* For a claim that an earlier daemon granted, and did not live to say so. Returns false if another
 * daemon may have given out its cores or GPUs since. */
bool scheduler_regain_locks(struct node *node, struct claim *claim);

/* The callback of node->look: serves the waiters if a job that they wait for has turned idle. */
void scheduler_look(evutil_socket_t fd, short what, void *context);

/* As queue_place() and queue_count_free(), after a scan. */
int scheduler_preview(struct node *node, struct claim *claim, struct pin_error *err);
int scheduler_count_free(struct node *node, const struct claim *claim, size_t *count,
                         struct pin_error *err);

/* As queue_count_most(), as of the last scan. */
size_t scheduler_count_most(struct node *node, const struct claim *claim);

/* The cores still free for a claim that has just been granted, without a new look at the load. */
size_t scheduler_count_spare(struct node *node, const struct claim *claim);

/* Whether a claim that yields should end now, as its cores are drained or awaited. */
bool scheduler_should_yield(struct node *node, const struct claim *claim);
