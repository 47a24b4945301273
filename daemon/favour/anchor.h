/* Where a job's cgroup may be made without taking its processes out of any limit: under its
 * anchor, the nearest cgroup that has a limit, or else the highest that the daemon may write to. */
#pragma once

#include "libpin/sys/cgroup.h"

struct anchor {
    struct pin_cgroup cgroup;
    char limit[64]; /* the file that has kept it from being higher, or "" */

    /* How many more tasks the cgroups below it allow; INT64_MAX for any number. systemd gives every
     * user such a limit, so that one is carried over to the job's cgroup. */
    int64_t spare_tasks;
};

/* As pin_cgroup_find(), but false too if the folder is not there, or is no cgroup. */
bool anchor_find_home(struct pin_cgroup *home, pid_t pid, const char *controller);

/* Climbs from `home` by at most so many steps. The message is a phrase for the status. */
int anchor_find(struct anchor *anchor, const struct pin_cgroup *home, size_t most_steps,
                struct pin_error *err);

/* Whether the anchor's children can have the controller, and making sure that they have. */
bool anchor_offers(const struct anchor *anchor, const char *controller);
int anchor_enable(const struct anchor *anchor, const char *controller, struct pin_error *err);

/* The cgroup's name as /proc shows it. */
const char *anchor_path(const struct pin_cgroup *cgroup);
