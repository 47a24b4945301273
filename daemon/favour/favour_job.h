/* One claim's cgroups. Each rank that is favoured has one, since a weight is divided among the
 * CPUs on which its cgroup runs. A claim of memory has one for all ranks; in version 2, where a
 * process has only one cgroup, that also carries the weight. */
#pragma once

#include "daemon/favour/anchor.h"
#include "daemon/favour/cgroup_store.h"
#include "daemon/ledger/claim.h"

struct favour_rank {
    struct job_cgroup *cpu;
    struct job_cgroup *account; /* where version 1 counts CPU time in another hierarchy */
    int64_t usage;              /* as last read */
    double weight;              /* as last written */
    bool is_favoured;
    bool has_left; /* the job's cores */
};

struct favour_job {
    struct claim *claim;
    struct cgroup_store *store;
    struct job_cgroup *memory;
    int64_t spare_tasks, ntasks; /* its anchor's, and those in its cgroups */
    bool is_outside;             /* it is whole, and has a thread that may run outside its cores */
    bool is_inherited;           /* it is nested, and in the cgroup of the job around it */
    struct pin_error note;       /* why it is not favoured, or only within a cgroup */
    LIST_ENTRY(favour_job) link;
    struct favour_rank ranks[];
};

/* What a review has found out about the claim. */
struct favour_terms {
    const struct pin_cgroup *home; /* of its owner, for the cpu controller */
    const struct anchor *anchor;
    hwloc_const_bitmap_t to_keep, to_gain; /* a rank must be within these CPUs */
};

struct favour_job *favour_job_create(struct claim *claim, struct cgroup_store *store);
void favour_job_destroy(struct favour_job *job);

/* Returns whether a favoured rank was found to have left the job's cores. */
bool favour_job_review(struct favour_job *job, const struct favour_terms *terms);

/* Ends the favour of every rank. */
void favour_job_withdraw(struct favour_job *job);

/* Removes the cgroups that are not where they would now be made. `anchor` is NULL for nowhere. */
void favour_job_follow(struct favour_job *job, const struct pin_cgroup *home,
                       const struct anchor *anchor);

/* Whether the cgroup of its memory carries its weight too. */
bool favour_job_is_whole(const struct favour_job *job);

/* For each CPU of a favoured rank, and for a whole job that is not favoured. */
void favour_job_weigh(struct favour_job *job, double favoured, double otherwise);

/* The nanoseconds that its favoured ranks have run since the last call. */
int64_t favour_job_take_usage(struct favour_job *job);

size_t favour_job_count_favoured(const struct favour_job *job);

/* Whether the process is the claim's owner or a child of it, and wholly the same user's. */
bool favour_job_owns(const struct claim *claim, pid_t pid);
