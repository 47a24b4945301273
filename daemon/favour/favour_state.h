/* What favour.c shares with favour_review.c and favour_limits.c. */
#pragma once

#include "daemon/favour/debts.h"
#include "daemon/favour/favour_job.h"
#include "daemon/favour/tenth.h"
#include "daemon/node/favour.h"

struct favour {
    struct node *node;
    const char *kind;      /* for the status; NULL if no job can be favoured */
    struct pin_error note; /* why not, or how far it reaches */
    struct cgroup_store store;
    LIST_HEAD(, favour_job) jobs;
    struct tenth tenth;
    struct debt *debts;

    struct event *timer;
    int64_t due, reviewed_at, changed_at;
};

/* Makes claim->favour if need be. NULL if memory ran out. */
struct favour_job *favour_get(struct favour *favour, struct claim *claim);

/* The cgroup that the claim's processes belong in. If its owner is in one of a job's, *is_inside is
 * set. The home is then that of the favoured rank; a limit on memory cannot be left. */
int favour_find_home(const struct favour *favour, const struct claim *claim, const char *controller,
                     struct pin_cgroup *home, bool *is_inside, struct pin_error *err);

/* Fails if none of its ranks can ever be favoured. */
int favour_check_claim(const struct favour *favour, const struct claim *claim,
                       struct pin_error *err);

/* Decides anew which ranks are favoured, and by how much. */
void favour_review_all(struct favour *favour);

/* Sets pids.max in all cgroups to what their users have left; see struct anchor. */
void favour_limit_tasks(struct favour *favour);
