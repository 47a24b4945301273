/* Confining reservations with cgroup v2, in a subtree that was delegated to the daemon. */
#pragma once

#include "libpin/sys/cpuset.h"

/* Readies the folder `path` and returns its descriptor. NULL stands for the daemon's own cgroup,
 * which is used only if it has the cpuset controller and no other process. */
int cgroup_open(const char *path, struct pin_error *err);

/* Makes or updates the cgroup of the reservation with this key, and moves a process into it. */
int cgroup_enter(int subtree, const char *key, hwloc_const_bitmap_t cpus, pid_t pid,
                 struct pin_error *err);

/* Changes its CPUs, if it exists. */
int cgroup_resize(int subtree, const char *key, hwloc_const_bitmap_t cpus);

bool cgroup_holds(const char *key, pid_t pid);

/* Kills what is in it, and removes it. */
void cgroup_remove(int subtree, const char *key);

/* Removes those that are empty. The next process to enter makes its cgroup anew. */
void cgroup_tidy(int subtree);

/* Whether the process is in a cgroup, of any version, that a batch system made for this job. */
bool cgroup_is_batch_systems(pid_t pid, const char *job);
