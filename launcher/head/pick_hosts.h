/* --pick-hosts: the fewest of the job's hosts whose free cores hold it. */
#pragma once

#include "launcher/job/distribute.h"

/* Rewrites job->entries, which has room for all of `offered`. `free_cores` is by host; one that was
 * not reached has no shape. If too little is free anywhere, it picks the freest hosts that could
 * hold the job, where it then waits. */
int pick_hosts(struct job *job, const struct host_list *offered, const struct host_facts facts[],
               const size_t free_cores[], struct pin_error *err);

/* The same for a job that waits, but only if it can then start at once, and not as it is placed
 * already. Returns whether it has changed job->entries. */
bool pick_other_hosts(struct job *job, const struct host_list *offered,
                      const struct host_facts facts[], const size_t free_cores[]);

/* In ranks, on the hosts that have answered. For a spawned world, before it picks. */
struct pick_room {
    size_t wanted, now, when_empty, on_largest;
};
struct pick_room pick_hosts_count_room(const struct job *job, const struct host_facts facts[],
                                       const size_t free_cores[]);

struct pin_memory pick_hosts_read_memory(json_object *survey);
