/* Removes what jobs have left in /dev/shm. Their launchers do that, unless all their processes are
 * killed at once, as by qdel or with their cgroup. */
#pragma once

#include <event2/event.h>
#include <stdbool.h>

/* Returns a timer for the caller to free, or NULL. It borrows the flag. */
struct event *shm_sweep_create(struct event_base *base, bool *serves_all_users);

/* For when a claim has ended. With few jobs, it starts the timer only if something is left. Each
 * job may have a folder to try, so with many it leaves the search to the timer. */
void shm_sweep_soon(struct event *sweep, size_t njobs);
