/* --pick-hosts: the fewest of the job's hosts whose free cores hold it. */
#pragma once

#include "launcher/job/distribute.h"

/* Rewrites job->entries. `free_cores` is by host; one that was not reached has no shape. If too
 * little is free anywhere, it picks the freest hosts that could hold the job, where it then waits.
 */
int pick_hosts(struct job *job, const struct host_facts facts[], const size_t free_cores[],
               struct pin_error *err);
