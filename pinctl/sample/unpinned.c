#include "pinctl/sample/unpinned.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "libpin/sys/user.h"

enum {
    LISTED_PERCENT = 10,
    PIPELINE_TICKS = 5, /* within which a shell starts the commands of a pipeline */
};

/* This process, or one after it in a pipeline, as in `pinctl status --json | jq`. */
static bool is_part_of_this_command(const struct pin_cpuuse *use,
                                    const struct pin_cpuuse_process *process)
{
    const struct pin_cpuuse_process *self = pin_cpuuse_find(use, getpid());
    return self && process->info.parent == self->info.parent && process->pid >= self->pid &&
           llabs(process->info.started - self->info.started) <= PIPELINE_TICKS;
}

bool unpinned_is_busy(const struct pin_cpuuse *use, const struct pin_cpuuse_process *process,
                      int percent)
{
    if (process->info.kernel || process->info.state == 'Z' || is_part_of_this_command(use, process))
        return false;
    return process->was_runnable ||
           pin_cpuuse_percent(use, process->own + process->children) >= percent;
}

/* In a container, or with isolcpus, what init or the daemon may use is all there is. */
static int may_run_anywhere(pid_t pid, pid_t daemon)
{
    hwloc_bitmap_t mask = hwloc_bitmap_alloc(), all = hwloc_bitmap_alloc();
    int result = mask && all ? 0 : -1;
    if (result == 0 && pin_affinity_get(pid, mask) == 0)
        result = (pin_affinity_get(1, all) == 0 && hwloc_bitmap_isincluded(all, mask)) ||
                 (daemon && pin_affinity_get(daemon, all) == 0 && hwloc_bitmap_isequal(all, mask));
    hwloc_bitmap_free(mask);
    hwloc_bitmap_free(all);
    return result;
}

static pid_t parent_of(const struct pin_cpuuse *use, pid_t pid)
{
    const struct pin_cpuuse_process *process = pin_cpuuse_find(use, pid);
    return process ? process->info.parent : 0;
}

static bool has_user_of(pid_t pid, json_object *job)
{
    return strcmp(pin_get_text(job, "user", NULL), pin_user_name(pin_proc_owner(pid)).text) == 0;
}

/* The agent and the head, which are above a rank, work for the job too. */
static bool is_of_ranks(const struct pin_cpuuse *use, pid_t pid, json_object *job)
{
    for (size_t i = 0; i < pin_get_length(job, "ranks", NULL); i++) {
        pid_t rank = (pid_t)pin_get_int(pin_get_item(job, "ranks", i), "pid", INT32_MAX, NULL);
        pid_t agent = parent_of(use, rank);
        bool is_near =
            pin_cpuuse_descends(use, pid, rank) || pid == agent || pid == parent_of(use, agent);
        if (is_near && has_user_of(rank, job)) /* a job can name any pid */
            return true;
    }
    return false;
}

/* A batch job that has the whole host leaves its processes' masks as wide as any. */
static bool is_of_reservation(pid_t pid, json_object *job)
{
    if (!pin_get_bool(job, "reservation", NULL) || !has_user_of(pid, job))
        return false;
    hwloc_bitmap_t cpus = pin_get_set(job, "cpus", NULL), mask = hwloc_bitmap_alloc();
    bool inside =
        cpus && mask && pin_affinity_get(pid, mask) == 0 && hwloc_bitmap_isincluded(mask, cpus);
    hwloc_bitmap_free(cpus);
    hwloc_bitmap_free(mask);
    return inside;
}

int unpinned_is_load(const struct pin_cpuuse *use, pid_t pid, json_object *status)
{
    pid_t daemon = (pid_t)pin_get_int(pin_get(status, "daemon"), "pid", INT32_MAX, NULL);
    int result = pid == daemon ? 0 : may_run_anywhere(pid, daemon);
    for (size_t i = 0; result > 0 && i < pin_get_length(status, "jobs", NULL); i++) {
        json_object *job = pin_get_item(status, "jobs", i);
        result = !is_of_ranks(use, pid, job) && !is_of_reservation(pid, job);
    }
    return result;
}

static int busiest_first(const void *left, const void *right)
{
    json_object *a = *(json_object *const *)left, *b = *(json_object *const *)right;
    return PIN_COMPARE(pin_get_int(b, "percent", INT64_MAX, NULL),
                       pin_get_int(a, "percent", INT64_MAX, NULL));
}

/* NULL if memory ran out. */
static json_object *describe(const struct pin_cpuuse *use, const struct pin_cpuuse_process *process,
                             uid_t owner)
{
    return PIN_OBJECT(
        {"pid", pin_json_int(process->pid)}, {"command", pin_json_text(process->info.command)},
        {"user", pin_json_text(pin_user_name(owner).text)},
        {"percent", pin_json_int(pin_cpuuse_percent(use, process->own + process->children))});
}

int unpinned_add(json_object *status, const struct pin_cpuuse *use, struct pin_error *err)
{
    json_object *list = json_object_new_array();
    for (size_t i = 0; i < use->nprocesses; i++) {
        const struct pin_cpuuse_process *process = &use->processes[i];
        int is_load = unpinned_is_busy(use, process, LISTED_PERCENT)
                          ? unpinned_is_load(use, process->pid, status)
                          : 0;
        uid_t owner = is_load ? pin_proc_owner(process->pid) : (uid_t)-1;
        if (owner != (uid_t)-1)
            pin_json_append(&list, is_load < 0 ? NULL : describe(use, process, owner));
    }
    if (list)
        json_object_array_sort(list, busiest_first);
    if (list && json_object_object_add(status, "unpinned", list) == 0)
        return 0;
    json_object_put(list);
    return pin_fail_memory(err);
}
