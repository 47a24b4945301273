/* The cgroups that pind has made for jobs. Each is on record before it exists, so that none
 * outlives the daemon: a child process waits for its death and removes them, and should both be
 * killed, the next daemon does. */
#pragma once

#include "daemon/favour/job_cgroup.h"

struct cgroup_store {
    int dir;                   /* the daemon's folder; borrowed */
    int records, to_cleaner;   /* -1 until the first cgroup is made */
    struct job_cgroup *ending; /* those that could not be removed yet */
};

void cgroup_store_init(struct cgroup_store *store, int dir);

/* Removes all that are on record. */
void cgroup_store_clear(struct cgroup_store *store);

struct job_cgroup *cgroup_store_make(struct cgroup_store *store, const struct pin_cgroup *parent,
                                     const struct pin_cgroup *home, struct pin_error *err);

/* Takes over *group, which may be NULL, and sets it to NULL. */
void cgroup_store_remove(struct cgroup_store *store, struct job_cgroup **group);

void cgroup_store_retry(struct cgroup_store *store);
