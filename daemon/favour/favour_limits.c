/* The limits of a job's cgroups: its claim of memory, and the tasks that its user has left. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "daemon/favour/favour_state.h"

/* Ranks cannot leave the cgroup without leaving the memory that they hold behind. So in version 2,
 * it starts where a favoured one belongs, or stays beside its home for good. */
static size_t most_steps(const struct favour *favour, const struct claim *claim, bool unified)
{
    if (!unified)
        return 0;
    return !claim->shared && favour_check_claim(favour, claim, NULL) == 0 ? SIZE_MAX : 1;
}

static int set_memory(const struct job_cgroup *group, int64_t bytes)
{
    if (group->cgroup.unified) /* a kernel that does not count swap has no file for it */
        return job_cgroup_set(group, "memory.max", bytes)
                   ?: -(job_cgroup_set(group, "memory.swap.max", 0) < 0 && errno != ENOENT);
    job_cgroup_set(group, "memory.oom_control", 0); /* inherited; else it would hang, not end */
    return job_cgroup_set(group, "memory.limit_in_bytes", bytes)
               ?: -(job_cgroup_set(group, "memory.memsw.limit_in_bytes", bytes) < 0 &&
                    job_cgroup_set(group, "memory.swappiness", 0) < 0);
}

static int make_memory_cgroup(struct favour *favour, struct favour_job *job, struct pin_error *err)
{
    struct claim *claim = job->claim;
    struct pin_cgroup home;
    struct anchor anchor;
    if (favour_find_home(favour, claim, "memory", &home, &(bool){false}, err) < 0 ||
        anchor_find(&anchor, &home, most_steps(favour, claim, home.unified), err) < 0 ||
        anchor_enable(&anchor, "memory", err) < 0 ||
        !(job->memory = cgroup_store_make(&favour->store, &anchor.cgroup, &home, err)))
        return -1;
    if (set_memory(job->memory, pin_request_memory(&claim->request)) < 0) {
        pin_fail_errno(err, "cannot limit the memory of %s", job->memory->cgroup.folder);
        cgroup_store_remove(&favour->store, &job->memory);
        return -1;
    }
    if (home.unified)
        favour_job_withdraw(job);
    job->spare_tasks = anchor.spare_tasks;
    favour_limit_tasks(favour);
    claim->memory_cgroup = job->memory->cgroup.folder;
    return 0;
}

/* A process that is not where its launcher is may be under limits that nobody has looked at. */
static bool may_join(const struct claim *claim, pid_t pid)
{
    struct pin_cgroup own, owners;
    return pid != claim->owner.pid && favour_job_owns(claim, pid) &&
           anchor_find_home(&own, pid, "memory") &&
           anchor_find_home(&owners, claim->owner.pid, "memory") &&
           strcmp(own.folder, owners.folder) == 0;
}

int favour_limit_memory(struct favour *favour, struct claim *claim, pid_t pid,
                        struct pin_error *err)
{
    if (!favour || !favour->node->backend->has_real_cpus || claim->request.memory == 0 ||
        (geteuid() == 0 && !favour->node->config.system))
        return pin_fail(err, PIN_INVALID, "the kernel does not limit this claim's memory");
    if (!may_join(claim, pid))
        return pin_fail(err, PIN_INVALID, "only a child of the claim's owner may join it");
    struct favour_job *job = favour_get(favour, claim);
    if (!job)
        return pin_fail_memory(err);
    favour_review_soon(favour);
    if (!job->memory && make_memory_cgroup(favour, job, err) < 0)
        return -1;
    if (job_cgroup_add(job->memory, pid) < 0)
        return pin_fail_errno(err, "cannot move process %d into its job's cgroup", pid);
    return 0;
}

/* NULL if there is none. Past its ranks comes that of its memory. */
static const struct job_cgroup *cgroup_at(const struct favour_job *job, size_t index)
{
    return index < job->claim->nranks ? job->ranks[index].cpu : job->memory;
}

static int64_t count_tasks(const struct job_cgroup *group)
{
    return group ? strtoll(pin_cgroup_read(&group->cgroup, "pids.current").text, NULL, 10) : 0;
}

static void limit_tasks(const struct favour *favour, const struct favour_job *job)
{
    int64_t spare = job->spare_tasks;
    const struct favour_job *other;
    LIST_FOREACH (other, &favour->jobs, link)
        spare -= other->claim->uid == job->claim->uid ? other->ntasks : 0;
    for (size_t i = 0; i <= job->claim->nranks; i++) {
        const struct job_cgroup *group = cgroup_at(job, i);
        if (group)
            job_cgroup_set(group, "pids.max", MAX(count_tasks(group) + spare, 0));
    }
}

void favour_limit_tasks(struct favour *favour)
{
    struct favour_job *job;
    LIST_FOREACH (job, &favour->jobs, link) {
        job->ntasks = 0;
        for (size_t i = 0; job->spare_tasks < INT64_MAX && i <= job->claim->nranks; i++)
            job->ntasks += count_tasks(cgroup_at(job, i));
    }
    LIST_FOREACH (job, &favour->jobs, link) {
        if (job->spare_tasks < INT64_MAX)
            limit_tasks(favour, job);
    }
}
