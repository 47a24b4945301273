/* From a scan of /proc to the processes that matter, and who started them. */

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "libpin/sys/cgroup.h"
#include "pinctl/sample/sources.h"

enum {
    /* Of the time that it was runnable. Threads that take turns without waiting stay below. */
    BUSY_THREAD_PERCENT = 75,
    MAX_GENERATIONS = 256, /* against a circle, which pids reused in mid-scan could make */
    CLOCK_SLACK_SECONDS = 2,
};

/* The parents of ranks. The kernel cuts a command to 15 bytes. */
static const char *const launchers[] = {
    "pinrun", "mpirun*", "mpiexec*", "orterun",   "orted",    "prterun",
    "prted",  "prte",    "hydra_*",  "pmi_proxy", "mpispawn", "slurmstepd",
};

/* It may go by another launcher's name. Only its user and root can tell, but only they can move. */
static bool is_pinrun(const struct pin_process *scanned)
{
    char program[PATH_MAX];
    bool is_known = pin_proc_program(scanned->pid, program) == 0;
    return strcmp(is_known ? basename(program) : scanned->info.command, "pinrun") == 0;
}

static int64_t age_of(const struct pin_process *scanned)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec - scanned->info.started / sysconf(_SC_CLK_TCK);
}

/* A job in a container tells the daemon pids that mean other processes here. */
static bool could_be_rank(const struct pin_process *scanned, const struct job *job)
{
    if (scanned->npinned > 0 && hwloc_bitmap_isincluded(scanned->pinned->mask, job->cpus))
        return true;
    return age_of(scanned) <= job->seconds + CLOCK_SLACK_SECONDS &&
           strcmp(pin_user_name(pin_proc_owner(scanned->pid)).text, job->user) == 0;
}

static const struct job *job_of(const struct sample *sample, const struct pin_procscan *scan,
                                const struct pin_process *scanned, const struct job_rank **rank)
{
    for (int i = 0; scanned && i < MAX_GENERATIONS;
         i++, scanned = pin_procscan_find(scan, scanned->info.parent)) {
        const struct job *job = jobs_find_rank(sample, scanned->pid, rank);
        if (job && could_be_rank(scanned, job))
            return job;
    }
    return NULL;
}

static void trace_launcher(struct process *process, const struct pin_procscan *scan,
                           const struct pin_process *scanned)
{
    for (int i = 0;
         i < MAX_GENERATIONS && (scanned = pin_procscan_find(scan, scanned->info.parent)); i++) {
        if (!pin_matches_any(launchers, PIN_COUNT(launchers), scanned->info.command))
            continue;
        process->by_pin |= is_pinrun(scanned);
        if (!process->launcher.pid) {
            process->launcher.pid = scanned->pid;
            memcpy(process->launcher.command, scanned->info.command, sizeof scanned->info.command);
        }
    }
}

/* Under version 2, a cgroup without the controller has its parent's CPUs. */
static int read_cpuset(struct process *process)
{
    struct pin_cgroup cgroup;
    for (bool more = pin_cgroup_find(&cgroup, "", process->pid, "cpuset"); more;
         more = pin_cgroup_climb(&cgroup)) {
        struct pin_cgroup_text list = pin_cgroup_read(
            &cgroup, cgroup.unified ? "cpuset.cpus.effective" : "cpuset.effective_cpus");
        list.text[strcspn(list.text, "\n")] = '\0';
        if (*list.text)
            return hwloc_bitmap_list_sscanf(process->cpuset, list.text);
    }
    return 0;
}

static int describe(struct process *process, const struct sample *sample,
                    const struct pin_procscan *scan, const struct pin_process *scanned)
{
    process->started = scanned->info.started;
    process->age = age_of(scanned);
    memcpy(process->command, scanned->info.command, sizeof process->command);
    process->uid = pin_proc_owner(scanned->pid);
    process->user = pin_user_name(process->uid);
    process->by_pin = process->job != NULL;
    pin_affinity_get(scanned->pid, process->mask); /* it stays empty if the process is gone */
    trace_launcher(process, scan, scanned);
    if (scanned->npinned > 0)
        process->reservation = reservations_holding(sample, process, scanned->pinned->mask);
    return scanned->npinned > 0 ? read_cpuset(process) : 0;
}

static bool is_active(const struct pin_process *scanned)
{
    for (size_t i = 0; i < scanned->npinned; i++) {
        if (scanned->pinned[i].busy || scanned->pinned[i].percent > 0)
            return true;
    }
    return scanned->percent > 0 || scanned->info.state == 'R';
}

static struct process *add(struct sample *sample, const struct pin_procscan *scan,
                           const struct pin_process *scanned, struct pin_error *err)
{
    struct process *process = sample_add_process(sample, scanned->pid);
    if (process)
        process->job = job_of(sample, scan, scanned, &process->rank);
    if (process && describe(process, sample, scan, scanned) == 0)
        return process;
    pin_fail_memory(err);
    return NULL;
}

int processes_add(struct sample *sample, const struct pin_procscan *scan, struct pin_error *err)
{
    for (size_t i = 0; i < scan->nprocesses; i++) {
        const struct pin_process *scanned = &scan->processes[i];
        const struct job_rank *rank;
        if (scanned->info.kernel || !scanned->info.state || scanned->pid == getpid())
            continue;
        if ((is_active(scanned) || job_of(sample, scan, scanned, &rank)) &&
            !add(sample, scan, scanned, err))
            return -1;
    }
    return 0;
}

struct process *processes_get(struct sample *sample, const struct pin_procscan *scan,
                              const struct pin_process *scanned, struct pin_error *err)
{
    for (size_t i = 0; i < sample->nprocesses; i++) {
        struct process *process = &sample->processes[i];
        if (process->pid == scanned->pid && process->started == scanned->info.started)
            return process;
    }
    return add(sample, scan, scanned, err);
}

/* With isolcpus and the like, every process inherits a narrower mask from init. */
static bool is_inherited(const struct pin_procscan *scan, hwloc_const_bitmap_t mask)
{
    const struct pin_process *init = pin_procscan_find(scan, 1);
    return init && init->npinned > 0 && hwloc_bitmap_isequal(init->pinned->mask, mask);
}

static int note_thread(struct sample *sample, struct process *process,
                       const struct pin_procscan *scan, const struct pin_pinned_thread *thread)
{
    bool confined = pin_topo_count_cores(sample->topo, thread->mask) == 1;
    if (!confined && is_inherited(scan, thread->mask))
        return 0;
    /* The daemon counts the cores that a wider mask takes, but not within a reservation. */
    const struct job *reservation = process->reservation;
    bool pinned_inside = reservation && !hwloc_bitmap_isequal(thread->mask, reservation->cpus);
    bool runs = thread->busy || thread->percent >= PIN_BUSY_PERCENT;
    if (runs && (confined || pinned_inside) && sample_occupy(sample, thread->mask) < 0)
        return -1;
    if (thread->percent < BUSY_THREAD_PERCENT)
        return 0;
    return process_add_busy(process, thread->id, thread->mask);
}

int processes_find_busy(struct sample *sample, const struct pin_procscan *scan,
                        struct pin_error *err)
{
    for (size_t i = 0; i < sample->nprocesses; i++) {
        struct process *process = &sample->processes[i];
        const struct pin_process *scanned = pin_procscan_find(scan, process->pid);
        if (!scanned || scanned->info.started != process->started)
            continue;
        for (size_t t = 0; t < scanned->npinned; t++) {
            if (note_thread(sample, process, scan, &scanned->pinned[t]) < 0)
                return pin_fail_memory(err);
        }
    }
    reservations_find_strays(sample);
    return 0;
}

bool processes_may_be_stacked(const struct pin_procscan *scan)
{
    hwloc_bitmap_t seen = hwloc_bitmap_alloc();
    bool overlap = !seen;
    for (size_t p = 0; !overlap && p < scan->nprocesses; p++) {
        for (size_t t = 0; !overlap && t < scan->processes[p].npinned; t++) {
            const struct pin_pinned_thread *thread = &scan->processes[p].pinned[t];
            if (thread->percent >= BUSY_THREAD_PERCENT)
                overlap = hwloc_bitmap_intersects(seen, thread->mask) ||
                          pin_set_add(seen, thread->mask) < 0;
        }
    }
    hwloc_bitmap_free(seen);
    return overlap;
}
