/* Reading a process's cgroups, of version 1 or 2. /proc and /sys are sought under `root`. */
#pragma once

#include <limits.h>

#include "libpin/sys/base.h"

struct pin_cgroup {
    char folder[PATH_MAX];
    size_t top; /* how much of `folder` is the top of the tree */
    bool unified;
};

/* The one that `controller` ("cpu") puts the process in; 0 is the caller. False if there is none.
 * A container may have its own cgroup mounted as the top of the tree while /proc gives the host's
 * path to it. Climbing through the folders that are then missing ends at the right one. */
bool pin_cgroup_find(struct pin_cgroup *cgroup, const char *root, pid_t pid,
                     const char *controller);

/* Steps to the parent. False at the top. */
bool pin_cgroup_climb(struct pin_cgroup *cgroup);

/* Empty if the file cannot be read. */
struct pin_cgroup_text {
    char text[4096];
};
struct pin_cgroup_text pin_cgroup_read(const struct pin_cgroup *cgroup, const char *name);

/* How many CPUs' worth of time this cgroup itself allows; 0 if unlimited. */
double pin_cgroup_quota(const struct pin_cgroup *cgroup);

/* The least quota of the caller's cgroup and its ancestors; 0 if unlimited. */
double pin_cpu_quota(const char *root);

/* The whole CPUs, at least one, that this process has time for; 0 if it has no quota. */
size_t pin_cpus_within_quota(void);
