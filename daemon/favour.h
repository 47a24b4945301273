/* Letting each rank come first on its job's own cores, by a cgroup's weight: see pin-claims(7).
 * The functions accept a NULL `favour`, and then do nothing. */
#pragma once

#include "daemon/node.h"

struct favour;

/* To be called when claims have moved or come to share, so that no favour outlasts its reason. */
void favour_review(struct favour *favour);

/* To be called before the claim is freed, or its grant is taken back. */
void favour_end(struct favour *favour, const struct claim *claim);

/* These add to the status of the daemon, and of a job. */
void favour_put_daemon(json_object **daemon, const struct favour *favour);
void favour_put_job(json_object **job, const struct favour *favour, const struct claim *claim);
