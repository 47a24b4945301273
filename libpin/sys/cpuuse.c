#include "libpin/sys/cpuuse.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    MAX_GENERATIONS = 256, /* against a circle, which pids reused in mid-look could make */
    NS_PER_MS = 1000000,
    NS_PER_SECOND = 1000000000,
};

static int by_pid(const void *pid, const void *process)
{
    return PIN_COMPARE(*(const pid_t *)pid, ((const struct pin_cpuuse_process *)process)->pid);
}

static struct pin_cpuuse_process *find(const struct pin_cpuuse *use, pid_t pid)
{
    return use->processes
               ? bsearch(&pid, use->processes, use->nprocesses, sizeof *use->processes, by_pid)
               : NULL;
}

const struct pin_cpuuse_process *pin_cpuuse_find(const struct pin_cpuuse *use, pid_t pid)
{
    return find(use, pid);
}

/* The entry of the same process at another look, or NULL. */
static struct pin_cpuuse_process *find_same(const struct pin_cpuuse *use,
                                            const struct pin_cpuuse_process *process)
{
    struct pin_cpuuse_process *found = find(use, process->pid);
    return found && found->info.started == process->info.started ? found : NULL;
}

static int64_t children_time(const struct pin_cpuuse_process *process)
{
    return process->info.children_ticks * (NS_PER_SECOND / sysconf(_SC_CLK_TCK));
}

/* False if it is gone. Most processes have slept, and their clock is much cheaper than their file.
 */
static bool examine(struct pin_cpuuse_process *process, const struct pin_cpuuse *before)
{
    const struct pin_cpuuse_process *then = find(before, process->pid);
    process->clock.id = then ? then->clock.id : 0;
    pin_process_clock_read(&process->clock, process->pid);
    if (process->clock.time < 0)
        return false;
    if (then && then->inode == process->inode && then->clock.time == process->clock.time)
        process->info = then->info;
    else if (pin_proc_read(process->pid, &process->info) < 0)
        return false;
    if (!before->processes)
        return true;
    then = find_same(before, process);
    process->own = process->clock.time - (then ? then->clock.time : 0);
    process->children = children_time(process) - (then ? children_time(then) : 0);
    process->was_runnable = then && then->info.state == 'R' && process->info.state == 'R';
    return true;
}

static int examine_all(struct pin_cpuuse *now, const struct pin_cpuuse *before, DIR *proc)
{
    size_t room = 0;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        struct pin_cpuuse_process process = {.pid = (pid_t)strtol(entry->d_name, NULL, 10),
                                             .inode = entry->d_ino};
        if (process.pid <= 0 || !examine(&process, before))
            continue;
        if (now->nprocesses == room) {
            void *all = reallocarray(now->processes, room = 2 * room + 256, sizeof process);
            if (!all)
                return -1;
            now->processes = all;
        }
        now->processes[now->nprocesses++] = process;
    }
    return 0;
}

/* Whoever waits for a process is credited with its whole life, of which only the end is news. */
static void discount_ended(struct pin_cpuuse *now, const struct pin_cpuuse *before)
{
    for (size_t i = 0; i < before->nprocesses; i++) {
        const struct pin_cpuuse_process *ended = &before->processes[i], *ancestor = ended;
        struct pin_cpuuse_process *survivor = NULL;
        for (int n = 0; ancestor && n < MAX_GENERATIONS && !(survivor = find_same(now, ancestor));
             n++)
            ancestor = find(before, ancestor->info.parent);
        if (survivor && ancestor != ended)
            survivor->children -= ended->clock.time + children_time(ended);
    }
}

/* More than the machine can do is the life of an orphan, which was discounted at its old parent. */
static void drop_impossible(struct pin_cpuuse *now)
{
    int64_t most = 2 * now->span * NS_PER_MS * sysconf(_SC_NPROCESSORS_ONLN);
    for (size_t i = 0; i < now->nprocesses; i++) {
        struct pin_cpuuse_process *process = &now->processes[i];
        if (process->children < 0 || process->children > most)
            process->children = 0;
    }
}

int pin_cpuuse_update(struct pin_cpuuse *use, struct pin_error *err)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return pin_fail_errno(err, "cannot read /proc");
    struct pin_cpuuse now = {.when = pin_now()};
    now.span = now.when - use->when;
    int result = examine_all(&now, use, proc);
    closedir(proc);
    if (result < 0) {
        pin_cpuuse_clear(&now);
        return pin_fail_memory(err);
    }
    discount_ended(&now, use);
    drop_impossible(&now);
    pin_cpuuse_clear(use);
    *use = now;
    return 0;
}

void pin_cpuuse_clear(struct pin_cpuuse *use)
{
    free(use->processes);
    *use = (struct pin_cpuuse){0};
}

bool pin_cpuuse_descends(const struct pin_cpuuse *use, pid_t pid, pid_t ancestor)
{
    const struct pin_cpuuse_process *process;
    for (int n = 0; pid != ancestor && n < MAX_GENERATIONS && (process = find(use, pid)); n++)
        pid = process->info.parent;
    return pid == ancestor && pid > 0;
}

int64_t pin_cpuuse_percent(const struct pin_cpuuse *use, int64_t nanoseconds)
{
    return nanoseconds / (NS_PER_MS / 100) / MAX(use->span, 1);
}

static void spread(int64_t time, hwloc_const_bitmap_t cpus, int64_t by_cpu[], size_t ncpus)
{
    int64_t each = time / MAX(hwloc_bitmap_weight(cpus), 1);
    PIN_FOREACH (cpu, cpus) {
        if ((size_t)cpu < ncpus)
            by_cpu[cpu] += each;
    }
}

/* Those of its runnable threads, or else where its first thread last ran. */
static int find_cpus_in_use(const struct pin_cpuuse_process *process, hwloc_bitmap_t cpus)
{
    DIR *threads = process->info.nthreads > 1 ? pin_proc_threads(process->pid) : NULL;
    int result = 0;
    struct pin_proc info;
    for (pid_t thread; result == 0 && (thread = pin_proc_next(threads));) {
        if (pin_proc_read(thread, &info) == 0 && info.state == 'R')
            result = hwloc_bitmap_set(cpus, (unsigned)info.cpu);
    }
    if (threads)
        closedir(threads);
    if (result == 0 && hwloc_bitmap_iszero(cpus))
        result = hwloc_bitmap_set(cpus, (unsigned)process->info.cpu);
    return result;
}

int pin_cpuuse_locate(const struct pin_cpuuse_process *process, int64_t by_cpu[], size_t ncpus,
                      struct pin_error *err)
{
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    int result = cpus ? find_cpus_in_use(process, cpus) : -1;
    if (result == 0)
        spread(process->own, cpus, by_cpu, ncpus);
    if (result == 0 && process->children > 0 && pin_affinity_get(process->pid, cpus) == 0)
        spread(process->children, cpus, by_cpu, ncpus);
    hwloc_bitmap_free(cpus);
    return result < 0 ? pin_fail_memory(err) : 0;
}

int64_t pin_cpuuse_sum(const int64_t by_cpu[], size_t ncpus, hwloc_const_bitmap_t cpus)
{
    int64_t sum = 0;
    PIN_FOREACH (cpu, cpus)
        sum += (size_t)cpu < ncpus ? by_cpu[cpu] : 0;
    return sum;
}
