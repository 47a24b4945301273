/* Which hosts a spawned world asks for room. Each costs a login, so it asks the likeliest first,
 * and no more once it has found enough. */
#pragma once

#include "launcher/head/discovery.h"

/* Starts zeroed. */
struct spawn_hosts {
    json_object *spare; /* by name: the hardware threads that the job's other worlds leave there */
    size_t nrounds;
};

/* Call it for each other world of the job. */
void spawn_hosts_note(struct spawn_hosts *hosts, const struct discovery *other,
                      const struct plan *its_plan);

/* Surveys further hosts, unless those that have answered will do. Call it while no answer is due.
 */
void spawn_hosts_survey(struct spawn_hosts *hosts, struct discovery *discovery);

void spawn_hosts_clear(struct spawn_hosts *hosts);
