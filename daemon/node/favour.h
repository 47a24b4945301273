/* Letting each rank come first on its job's own cores, by a cgroup's weight: see pin-claims(7).
 * The functions accept a NULL `favour`, and then do nothing. */
#pragma once

#include "daemon/node/node.h"

struct favour;

/* Also removes what an earlier daemon in the folder `dir` has left. */
struct favour *favour_create(struct node *node, int dir, struct pin_error *err);
void favour_destroy(struct favour *favour);

/* To be called when ranks have started. Those that end at once are left alone. */
void favour_review_soon(struct favour *favour);

/* To be called when claims have moved or come to share, so that no favour outlasts its reason. */
void favour_review(struct favour *favour);

/* To be called before the claim is freed, or its grant is taken back. */
void favour_end(struct favour *favour, const struct claim *claim);

/* Moves a child of the claim's owner into the cgroup that limits the claim's memory. */
int favour_limit_memory(struct favour *favour, struct claim *claim, pid_t pid,
                        struct pin_error *err);

/* These add to the status of the daemon, and of a job. */
void favour_put_daemon(json_object **daemon, const struct favour *favour);
void favour_put_job(json_object **job, const struct favour *favour, const struct claim *claim);
