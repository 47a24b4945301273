#include "pinctl/doctor/suspects.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "libpin/sys/cgroup.h"
#include "pinctl/doctor/books.h"

enum {
    /* Of the time that it was runnable. Threads that take turns without waiting stay below. */
    PRESSED_PERCENT = 75,
    MAX_GENERATIONS = 256, /* against a circle, which pids reused in mid-scan could make */
    CLOCK_SLACK_SECONDS = 2,
};

/* The parents of ranks. The kernel cuts a command to 15 bytes. */
static const char *const launchers[] = {
    "pinrun", "mpirun*", "mpiexec*", "orterun",   "orted",    "prterun",
    "prted",  "prte",    "hydra_*",  "pmi_proxy", "mpispawn", "slurmstepd",
};

static bool is_launcher(const char *command)
{
    for (size_t i = 0; i < PIN_COUNT(launchers); i++) {
        if (fnmatch(launchers[i], command, 0) == 0)
            return true;
    }
    return false;
}

/* It may go by another launcher's name. Only its user and root can tell, but only they can move. */
static bool is_pinrun(const struct pin_process *process)
{
    char program[PATH_MAX];
    bool is_known = pin_proc_program(process->pid, program) == 0;
    return strcmp(is_known ? basename(program) : process->info.command, "pinrun") == 0;
}

static int by_pid(const void *pid, const void *process)
{
    return *(const pid_t *)pid - ((const struct pin_process *)process)->pid;
}

static const struct pin_process *find(const struct pin_procscan *scan, pid_t pid)
{
    return bsearch(&pid, scan->processes, scan->nprocesses, sizeof *scan->processes, by_pid);
}

static int64_t age_of(const struct pin_process *process)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec - process->info.started / sysconf(_SC_CLK_TCK);
}

/* A job in a container tells the daemon pids that mean other processes here. */
static bool could_be_rank(const struct pin_process *process, const struct holding *job)
{
    if (process->npinned > 0 && hwloc_bitmap_isincluded(process->pinned->mask, job->cpus))
        return true;
    return age_of(process) <= job->seconds + CLOCK_SLACK_SECONDS &&
           strcmp(pin_user_name(pin_proc_owner(process->pid)).text, job->user) == 0;
}

static const struct holding *job_of(const struct sample *sample, const struct pin_procscan *scan,
                                    const struct pin_process *process,
                                    const struct held_rank **rank)
{
    for (int i = 0; process && i < MAX_GENERATIONS;
         i++, process = find(scan, process->info.parent)) {
        const struct holding *job = books_job_of(sample, process->pid, rank);
        if (job && could_be_rank(process, job))
            return job;
    }
    return NULL;
}

static void trace_launcher(struct suspect *suspect, const struct pin_procscan *scan,
                           const struct pin_process *process)
{
    for (int i = 0; i < MAX_GENERATIONS && (process = find(scan, process->info.parent)); i++) {
        if (!is_launcher(process->info.command))
            continue;
        suspect->by_pin |= is_pinrun(process);
        if (!suspect->launcher.pid) {
            suspect->launcher.pid = process->pid;
            memcpy(suspect->launcher.command, process->info.command, sizeof process->info.command);
        }
    }
}

static const struct holding *reservation_of(const struct sample *sample,
                                            const struct suspect *suspect,
                                            const struct pin_process *process)
{
    for (size_t i = 0; process->npinned > 0 && i < sample->nholdings; i++) {
        const struct holding *holding = &sample->holdings[i];
        if (holding->reservation && strcmp(holding->user, suspect->user.text) == 0 &&
            hwloc_bitmap_isincluded(process->pinned->mask, holding->cpus))
            return holding;
    }
    return NULL;
}

/* Under version 2, a cgroup without the controller has its parent's CPUs. */
static int read_cpuset(struct suspect *suspect)
{
    struct pin_cgroup cgroup;
    for (bool more = pin_cgroup_find(&cgroup, "", suspect->pid, "cpuset"); more;
         more = pin_cgroup_climb(&cgroup)) {
        struct pin_cgroup_text list = pin_cgroup_read(
            &cgroup, cgroup.unified ? "cpuset.cpus.effective" : "cpuset.effective_cpus");
        list.text[strcspn(list.text, "\n")] = '\0';
        if (*list.text)
            return hwloc_bitmap_list_sscanf(suspect->cpuset, list.text);
    }
    return 0;
}

static int describe(struct suspect *suspect, const struct sample *sample,
                    const struct pin_procscan *scan, const struct pin_process *process)
{
    suspect->started = process->info.started;
    suspect->age = age_of(process);
    memcpy(suspect->command, process->info.command, sizeof suspect->command);
    suspect->uid = pin_proc_owner(process->pid);
    suspect->user = pin_user_name(suspect->uid);
    suspect->by_pin = suspect->job != NULL;
    trace_launcher(suspect, scan, process);
    suspect->reservation = reservation_of(sample, suspect, process);
    return process->npinned > 0 ? read_cpuset(suspect) : 0;
}

static bool is_active(const struct pin_process *process)
{
    for (size_t i = 0; i < process->npinned; i++) {
        if (process->pinned[i].busy || process->pinned[i].percent > 0)
            return true;
    }
    return process->percent > 0 || process->info.state == 'R';
}

int suspects_gather(struct sample *sample, const struct pin_procscan *scan, struct pin_error *err)
{
    for (size_t i = 0; i < scan->nprocesses; i++) {
        const struct pin_process *process = &scan->processes[i];
        if (process->info.kernel || !process->info.state || process->pid == getpid())
            continue;
        const struct held_rank *rank = NULL;
        const struct holding *job = job_of(sample, scan, process, &rank);
        if (!job && !is_active(process))
            continue;
        struct suspect *suspect = sample_add_suspect(sample, process->pid);
        if (!suspect)
            return pin_fail_memory(err);
        suspect->job = job;
        suspect->rank = rank;
        if (describe(suspect, sample, scan, process) < 0)
            return pin_fail_memory(err);
    }
    return 0;
}

/* Where a site keeps some cores apart, with isolcpus say, everything inherits the rest from init.
 */
static bool is_inherited(const struct pin_procscan *scan, hwloc_const_bitmap_t mask)
{
    const struct pin_process *init = find(scan, 1);
    return init && init->npinned > 0 && hwloc_bitmap_isequal(init->pinned->mask, mask);
}

static int weigh_thread(struct sample *sample, struct suspect *suspect,
                        const struct pin_procscan *scan, const struct pin_pinned_thread *thread)
{
    bool confined = pin_topo_count_cores(sample->topo, thread->mask) == 1;
    if (!confined && is_inherited(scan, thread->mask))
        return 0;
    /* The daemon counts the cores that a wider mask takes, but not within a reservation. */
    bool occupies = confined || (suspect->reservation &&
                                 !hwloc_bitmap_isequal(thread->mask, suspect->reservation->cpus));
    if (occupies && (thread->busy || thread->percent >= PIN_BUSY_PERCENT) &&
        sample_occupy(sample, thread->mask) < 0)
        return -1;
    return thread->percent >= PRESSED_PERCENT ? suspect_add_busy(suspect, thread->id, thread->mask)
                                              : 0;
}

int suspects_weigh(struct sample *sample, const struct pin_procscan *scan, struct pin_error *err)
{
    for (size_t i = 0; i < sample->nsuspects; i++) {
        struct suspect *suspect = &sample->suspects[i];
        const struct pin_process *process = find(scan, suspect->pid);
        if (!process || process->info.started != suspect->started)
            continue;
        for (size_t t = 0; t < process->npinned; t++) {
            if (weigh_thread(sample, suspect, scan, &process->pinned[t]) < 0)
                return pin_fail_memory(err);
        }
    }
    return 0;
}

bool suspects_may_be_stacked(const struct pin_procscan *scan)
{
    hwloc_bitmap_t seen = hwloc_bitmap_alloc();
    bool overlap = !seen;
    for (size_t p = 0; !overlap && p < scan->nprocesses; p++) {
        for (size_t t = 0; !overlap && t < scan->processes[p].npinned; t++) {
            const struct pin_pinned_thread *thread = &scan->processes[p].pinned[t];
            if (thread->percent >= PRESSED_PERCENT)
                overlap = hwloc_bitmap_intersects(seen, thread->mask) ||
                          pin_set_add(seen, thread->mask) < 0;
        }
    }
    hwloc_bitmap_free(seen);
    return overlap;
}
