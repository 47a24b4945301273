#include "daemon/favour/favour_job.h"

#include <errno.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "daemon/ledger/nesting.h"
#include "daemon/util/log.h"
#include "libpin/sys/proc.h"
#include "libpin/sys/user.h"

enum { ADOPT_PASSES = 4 };       /* a process that has not been moved yet can start another */
enum { FOLLOWS_MOVE_MS = 2000 }; /* how long an agent may take to bind its ranks anew */

struct favour_job *favour_job_create(struct claim *claim, struct cgroup_store *store)
{
    struct favour_job *job = calloc(1, sizeof *job + claim->nranks * sizeof *job->ranks);
    if (job) {
        job->claim = claim;
        job->store = store;
        job->spare_tasks = INT64_MAX;
    }
    return job;
}

bool favour_job_is_whole(const struct favour_job *job)
{
    return job->memory && job->memory->cgroup.unified;
}

static void withdraw(struct favour_job *job, struct favour_rank *rank)
{
    cgroup_store_remove(job->store, &rank->cpu);
    cgroup_store_remove(job->store, &rank->account);
    *rank = (struct favour_rank){.has_left = rank->has_left};
}

void favour_job_withdraw(struct favour_job *job)
{
    for (size_t i = 0; i < job->claim->nranks; i++)
        withdraw(job, &job->ranks[i]);
}

static void remove_memory(struct favour_job *job)
{
    job->claim->memory_cgroup = NULL;
    cgroup_store_remove(job->store, &job->memory);
}

void favour_job_destroy(struct favour_job *job)
{
    favour_job_withdraw(job);
    remove_memory(job);
    free(job);
}

/* Compares the lengths of two folders on the way from the top to the job's home. */
static int compare_parent(const struct job_cgroup *group, const struct anchor *anchor)
{
    size_t length = (size_t)(strrchr(group->cgroup.folder, '/') - group->cgroup.folder);
    return PIN_COMPARE(length, strlen(anchor->cgroup.folder));
}

/* The owner may have been moved since, and its old cgroup may be gone. */
static bool is_misplaced(struct job_cgroup *group, const struct pin_cgroup *home,
                         const struct anchor *anchor)
{
    if (!group)
        return false;
    bool has_moved = home && strcmp(group->home.folder, home->folder) != 0;
    if (has_moved)
        group->home = *home;
    return has_moved || !anchor || compare_parent(group, anchor) < 0;
}

void favour_job_follow(struct favour_job *job, const struct pin_cgroup *home,
                       const struct anchor *anchor)
{
    for (size_t i = 0; i < job->claim->nranks; i++) {
        struct job_cgroup *group = job->ranks[i].cpu;
        if (is_misplaced(group, home, anchor) || (group && compare_parent(group, anchor) > 0))
            withdraw(job, &job->ranks[i]);
    }
    if (favour_job_is_whole(job) && is_misplaced(job->memory, home, anchor)) {
        favour_job_withdraw(job);
        remove_memory(job);
    }
}

bool favour_job_owns(const struct claim *claim, pid_t pid)
{
    return pid > 0 && (pid == claim->owner.pid || pin_proc_parent(pid) == claim->owner.pid) &&
           pin_proc_is_wholly(pid, claim->uid) && process_is_alive(&claim->owner);
}

/* The CPUs on which some threads may run. */
struct reach {
    hwloc_bitmap_t cpus, mask;
    bool is_unknown;
};

static void add_thread(void *context, pid_t process, pid_t thread)
{
    (void)process;
    struct reach *reach = context;
    if (pin_affinity_get(thread, reach->mask) < 0)
        reach->is_unknown |= errno != ESRCH;
    else
        reach->is_unknown |= pin_set_add(reach->cpus, reach->mask) < 0;
}

static void add_cgroup(struct reach *reach, const struct job_cgroup *group)
{
    FILE *threads = job_cgroup_threads(group);
    for (pid_t thread; (thread = pin_proc_next_child(threads));)
        add_thread(reach, 0, thread);
    reach->is_unknown |= !threads;
    if (threads)
        fclose(threads);
}

static bool is_within(const struct reach *reach, hwloc_const_bitmap_t cpus)
{
    return !reach->is_unknown && hwloc_bitmap_isincluded(reach->cpus, cpus);
}

struct adoption {
    const struct job_cgroup *group;
    const char *controller;
    uid_t uid;
    size_t moved;
    int error;
};

static bool is_in(pid_t pid, const char *controller, const struct pin_cgroup *cgroup)
{
    struct pin_cgroup found;
    return pin_cgroup_find(&found, "", pid, controller) &&
           strcmp(found.folder, cgroup->folder) == 0;
}

/* One that is anywhere but at home was put there by somebody, and stays. */
static void adopt_process(void *context, pid_t process, pid_t thread)
{
    struct adoption *it = context;
    if (thread != process || !is_in(process, it->controller, &it->group->home) ||
        !pin_proc_is_wholly(process, it->uid))
        return;
    if (job_cgroup_add(it->group, process) == 0)
        it->moved++;
    else if (errno != ESRCH)
        it->error = errno;
}

static int adopt(struct favour_job *job, const struct job_cgroup *group, const char *controller,
                 pid_t pid)
{
    struct adoption it = {group, controller, job->claim->uid, .moved = 1};
    for (int pass = 0; pass < ADOPT_PASSES && it.moved > 0; pass++) {
        it.moved = 0;
        pin_proc_walk(pid, adopt_process, &it);
    }
    errno = it.error;
    return it.error ? pin_fail_errno(&job->note, "pind cannot move it to %s", group->cgroup.folder)
                    : 0;
}

/* Without it the weight is not corrected, and everything else may get more than a tenth. */
static void add_account(struct favour_job *job, struct favour_rank *rank, pid_t pid)
{
    struct pin_cgroup home;
    if (!rank->account && job_cgroup_usage(rank->cpu) < 0 &&
        anchor_find_home(&home, job->claim->owner.pid, "cpuacct") && !home.unified &&
        anchor_find(&(struct anchor){0}, &home, 0, NULL) == 0)
        rank->account = cgroup_store_make(job->store, &home, &home, NULL);
    if (rank->account)
        adopt(job, rank->account, "cpuacct", pid);
}

/* Where each cgroup has a budget of real time, a new one has none. */
static bool would_lose_real_time(pid_t pid, const struct pin_cgroup *home)
{
    static const char key[] = "Max realtime priority";
    char limits[2048];
    if (strtoll(pin_cgroup_read(home, "cpu.rt_runtime_us").text, NULL, 10) == 0)
        return false;
    pin_read_textf(limits, sizeof limits, "/proc/%d/limits", pid);
    const char *most = strstr(limits, key);
    return most && most[strlen(key) + strspn(most + strlen(key), " ")] != '0';
}

static int check_rank(struct favour_job *job, pid_t pid, const struct favour_terms *terms)
{
    if (getpriority(PRIO_PROCESS, (id_t)pid) > MAX(getpriority(PRIO_PROCESS, 0), 0) ||
        sched_getscheduler(pid) == SCHED_IDLE)
        return pin_fail(&job->note, PIN_INVALID, "it runs at a lowered priority");
    if (would_lose_real_time(pid, terms->home))
        return pin_fail(&job->note, PIN_INVALID,
                        "it may use real-time priorities, which a new cgroup would forbid");
    if (favour_job_is_whole(job) && compare_parent(job->memory, terms->anchor) > 0)
        return pin_fail(&job->note, PIN_INVALID,
                        "it shared cores or was limited when the cgroup for its memory was made");
    /* With nothing left in it, systemd would take the session for ended. */
    if (pid == job->claim->owner.pid && terms->home->unified &&
        strcmp(terms->home->folder, terms->anchor->cgroup.folder) != 0)
        return pin_fail(&job->note, PIN_INVALID,
                        "a program that claims through libpin stays in its cgroup");
    return 0;
}

/* A sweep's tasks follow each other in one cgroup. */
static bool grant(struct favour_job *job, struct favour_rank *rank, pid_t pid,
                  const struct favour_terms *terms)
{
    if (check_rank(job, pid, terms) < 0)
        return false;
    if (favour_job_is_whole(job) || (rank->cpu && is_in(pid, "cpu", &rank->cpu->cgroup)))
        return true;
    if (!is_in(pid, "cpu", terms->home)) {
        pin_fail(&job->note, PIN_INVALID, "a rank has moved to a cgroup of its own");
        return false;
    }
    if (!rank->cpu)
        rank->cpu = cgroup_store_make(job->store, &terms->anchor->cgroup, terms->home, &job->note);
    if (!rank->cpu || adopt(job, rank->cpu, "cpu", pid) < 0)
        return false;
    add_account(job, rank, pid);
    return true;
}

static bool has_left(const struct claim *claim, const struct reach *reach)
{
    bool is_moving = claim->moved_at && pin_now() - claim->moved_at < FOLLOWS_MOVE_MS;
    return !is_moving && !reach->is_unknown && !is_within(reach, claim->placement.cpus);
}

static void note_leaving(struct favour_job *job, size_t index, const struct reach *reach)
{
    const struct claim *claim = job->claim;
    bool is_outside = has_left(claim, reach);
    if (is_outside && !job->ranks[index].has_left)
        LOG("rank %d of job %s of %s has left CPUs %s, and is not favoured",
            claim->ranks[index].rank, claim->job, pin_user_name(claim->uid).text,
            pin_set_text(claim->placement.cpus).text);
    job->ranks[index].has_left = is_outside;
    if (is_outside)
        pin_fail(&job->note, PIN_INVALID, "rank %d has left the job's cores",
                 claim->ranks[index].rank);
}

static bool deserves(struct favour_job *job, size_t index, const struct favour_terms *terms,
                     struct reach *reach)
{
    struct favour_rank *rank = &job->ranks[index];
    pid_t pid = job->claim->ranks[index].pid;
    bool is_there = favour_job_owns(job->claim, pid);
    hwloc_bitmap_zero(reach->cpus);
    reach->is_unknown = false;
    if (rank->cpu)
        add_cgroup(reach, rank->cpu);
    if (is_there && !(rank->cpu && is_in(pid, "cpu", &rank->cpu->cgroup)))
        pin_proc_walk(pid, add_thread, reach);
    note_leaving(job, index, reach);
    return is_within(reach, rank->is_favoured ? terms->to_keep : terms->to_gain) &&
           (is_there ? grant(job, rank, pid, terms) : rank->is_favoured);
}

static bool review_ranks(struct favour_job *job, const struct favour_terms *terms,
                         struct reach *reach)
{
    bool was_outside = false;
    for (size_t i = 0; i < job->claim->nranks; i++) {
        struct favour_rank *rank = &job->ranks[i];
        bool is_favoured = deserves(job, i, terms, reach);
        was_outside |= rank->is_favoured && rank->has_left;
        if (!(rank->is_favoured = is_favoured))
            withdraw(job, rank);
    }
    return was_outside;
}

/* Its ranks have one weight, and its cgroup also holds what they have orphaned. */
static bool review_whole(struct favour_job *job, const struct favour_terms *terms,
                         struct reach *reach)
{
    bool was_favoured = favour_job_count_favoured(job) > 0;
    bool was_outside = review_ranks(job, terms, reach);
    add_cgroup(reach, job->memory);
    job->is_outside = has_left(job->claim, reach);
    was_outside |= was_favoured && job->is_outside;
    if (!is_within(reach, was_favoured ? terms->to_keep : terms->to_gain) ||
        favour_job_count_favoured(job) < job->claim->nranks)
        favour_job_withdraw(job);
    else if (!was_favoured)
        job->ranks->usage = job_cgroup_usage(job->memory);
    return was_outside;
}

bool favour_job_review(struct favour_job *job, const struct favour_terms *terms)
{
    struct reach reach = {hwloc_bitmap_alloc(), hwloc_bitmap_alloc(), false};
    bool was_outside = false;
    bool has_no_chance = hwloc_bitmap_iszero(terms->to_keep) && !favour_job_is_whole(job);
    if (has_no_chance || !reach.cpus || !reach.mask)
        favour_job_withdraw(job);
    else if (favour_job_is_whole(job))
        was_outside = review_whole(job, terms, &reach);
    else
        was_outside = review_ranks(job, terms, &reach);
    hwloc_bitmap_free(reach.cpus);
    hwloc_bitmap_free(reach.mask);
    return was_outside;
}

static void weigh(struct favour_rank *rank, const struct job_cgroup *group, double weight)
{
    if (group && weight != rank->weight && job_cgroup_set_weight(group, weight) == 0)
        rank->weight = weight;
}

/* Ranks whose CPUs overlap divide the claim's weight. */
void favour_job_weigh(struct favour_job *job, double favoured, double otherwise)
{
    const struct pin_placement *placement = &job->claim->placement;
    double whole = favoured * hwloc_bitmap_weight(placement->cpus), widths = 0;
    if (favour_job_is_whole(job)) {
        weigh(job->ranks, job->memory, job->ranks->is_favoured ? whole : otherwise);
        return;
    }
    for (size_t i = 0; i < placement->nranks; i++)
        widths += hwloc_bitmap_weight(placement->domains[i].cpus);
    for (size_t i = 0; i < placement->nranks; i++)
        weigh(&job->ranks[i], job->ranks[i].cpu,
              whole * hwloc_bitmap_weight(placement->domains[i].cpus) / widths);
}

static int64_t take_usage(struct favour_rank *rank, const struct job_cgroup *group)
{
    int64_t before = rank->usage;
    if (rank->is_favoured && group)
        rank->usage = MAX(job_cgroup_usage(group), before);
    return rank->usage - before;
}

int64_t favour_job_take_usage(struct favour_job *job)
{
    if (favour_job_is_whole(job))
        return take_usage(job->ranks, job->memory);
    int64_t used = 0;
    for (struct favour_rank *rank = job->ranks; rank < job->ranks + job->claim->nranks; rank++)
        used += take_usage(rank, rank->account ?: rank->cpu);
    return used;
}

size_t favour_job_count_favoured(const struct favour_job *job)
{
    size_t count = 0;
    for (size_t i = 0; i < job->claim->nranks; i++)
        count += job->ranks[i].is_favoured;
    return count;
}
