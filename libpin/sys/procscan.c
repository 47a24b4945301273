#include "libpin/sys/procscan.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    HISTORY_MS = 5000, /* an older scan says little about now */
    SECOND_LOOK_MICROSECONDS = 1000,
    FEW_THREADS = 16, /* reading so many costs less than knowing which sleep */

    LISTING_MS = 1000, /* too short for pids to come round */
    MOST_NEW_PIDS = 256,
    UNFINISHED_FORKS = 16, /* a process has its pid before it is listed */
};

/* One pass over /proc. */
struct pass {
    struct pin_procscan *scan;
    int64_t now;         /* at its start, by the caller's clock */
    int64_t began;       /* the same by pin_now() */
    hwloc_bitmap_t mask; /* scratch */
    struct pin_process *found;
    size_t nfound;
    size_t old;  /* the next in scan->processes */
    size_t next; /* see runnable_since() */

    /* The last answer of scan->is_exempt. */
    pid_t judged;
    hwloc_bitmap_t judged_mask;
    bool is_exempt;
};

static void process_clear(struct pin_process *process)
{
    for (size_t i = 0; i < process->npinned; i++)
        hwloc_bitmap_free(process->pinned[i].mask);
    free(process->pinned);
    process->pinned = NULL;
    process->npinned = 0;
    pin_sleepers_clear(&process->sleepers);
}

static void free_processes(struct pin_procscan *scan)
{
    for (size_t i = 0; i < scan->nprocesses; i++)
        process_clear(&scan->processes[i]);
    free(scan->processes);
    scan->processes = NULL;
    scan->nprocesses = 0;
}

/* The clock of a runnable thread may not have moved: it is only read at the scheduler's tick. */
static bool has_slept_since(const struct pin_process *before, int64_t clock)
{
    for (size_t i = 0; i < before->npinned; i++) {
        if (before->pinned[i].busy)
            return false;
    }
    return clock >= 0 && clock == before->clock.time && before->info.state != 'R';
}

/* One pass may take a hundred times as long as the next, so each process has its own times. */
static int64_t time_in(const struct pass *pass)
{
    return pass->now + pin_now() - pass->began;
}

static int percent_of(int64_t ms, int64_t nanoseconds)
{
    return ms > 0 && nanoseconds > 0 ? (int)(nanoseconds / 10000 / ms) : 0;
}

/* Threads come in the same order each time, so the search starts behind the last one found. */
static int64_t runnable_since(struct pass *pass, const struct pin_process *before,
                              const struct pin_pinned_thread *thread)
{
    for (size_t i = 0; before && i < before->npinned; i++) {
        const struct pin_pinned_thread *then = &before->pinned[pass->next++ % before->npinned];
        if (then->id == thread->id)
            return hwloc_bitmap_isequal(then->mask, pass->mask) ? thread->runnable - then->runnable
                                                                : 0;
    }
    return 0;
}

/* Finding out can take several files, and most threads of a process have one mask. */
static bool is_exempt(struct pass *pass, const struct pin_process *process)
{
    const struct pin_procscan *scan = pass->scan;
    if (!scan->is_exempt)
        return false;
    if (pass->judged == process->pid && hwloc_bitmap_isequal(pass->mask, pass->judged_mask))
        return pass->is_exempt;
    pass->judged = hwloc_bitmap_copy(pass->judged_mask, pass->mask) == 0 ? process->pid : 0;
    return pass->is_exempt = scan->is_exempt(process, pass->mask, scan->context);
}

static int examine_thread(struct pass *pass, struct pin_process *process,
                          const struct pin_process *before, const struct pin_known_thread *known)
{
    struct pin_proc info = process->info;
    pid_t id = known->id;
    if (pin_affinity_get(id, pass->mask) < 0 ||
        hwloc_bitmap_isincluded(pass->scan->machine, pass->mask) || is_exempt(pass, process))
        return 0; /* it is gone, or not pinned */
    if ((id != process->pid && pin_proc_read(id, &info) < 0) || info.state == 'Z')
        return 0;
    struct pin_pinned_thread *all = pin_with_room(process->pinned, process->npinned, sizeof *all);
    if (!all)
        return -1;
    process->pinned = all;
    struct pin_pinned_thread *thread = &all[process->npinned++];
    *thread = (struct pin_pinned_thread){.id = id,
                                         .mask = hwloc_bitmap_dup(pass->mask),
                                         .cpu = info.cpu,
                                         .runnable = pin_proc_runnable(id)};
    int64_t runnable = known->unwatched ?: runnable_since(pass, before, thread);
    int64_t elapsed = before ? time_in(pass) - before->threads_at : 0;
    thread->percent = info.state == 'T' ? 0 : MIN(percent_of(elapsed, runnable), 100);
    bool by_history = thread->percent >= PIN_BUSY_PERCENT && elapsed <= HISTORY_MS;
    thread->busy = by_history || info.state == 'R';
    thread->unconfirmed = thread->busy && !by_history;
    return thread->mask ? 0 : -1;
}

static int examine_all(struct pass *pass, struct pin_process *process,
                       const struct pin_process *before)
{
    DIR *threads = pin_proc_threads(process->pid);
    int result = 0;
    for (pid_t id; result == 0 && (id = pin_proc_next(threads));)
        result = examine_thread(pass, process, before, &(struct pin_known_thread){.id = id});
    if (threads)
        closedir(threads);
    return result;
}

static int examine_watched(struct pass *pass, struct pin_process *process,
                           struct pin_process *before)
{
    struct pin_sleepers *sleepers = &process->sleepers;
    if (before) {
        *sleepers = before->sleepers;
        before->sleepers = (struct pin_sleepers){0};
    }
    sleepers->machine = pass->scan->machine;
    int result = pin_sleepers_update(sleepers, process->pid, (size_t)process->info.nthreads,
                                     process->clock, pass->now);
    process->threads_at = time_in(pass);
    for (size_t i = 0; result == 0 && i < sleepers->nwatched; i++)
        result = examine_thread(pass, process, before, &sleepers->threads[i]);
    return result;
}

static int examine(struct pass *pass, struct pin_process *process, struct pin_process *before)
{
    if (pin_proc_read(process->pid, &process->info) < 0 || process->info.kernel)
        return 0;
    if (before && before->info.started != process->info.started)
        before = NULL;
    if (before)
        process->percent = percent_of(process->clock_at - before->clock_at,
                                      process->clock.time - before->clock.time);
    if (process->info.nthreads == 1)
        return examine_thread(pass, process, before,
                              &(struct pin_known_thread){.id = process->pid});
    return process->info.nthreads <= FEW_THREADS ? examine_all(pass, process, before)
                                                 : examine_watched(pass, process, before);
}

static int visit(struct pass *pass, pid_t pid, ino_t inode, struct pin_process *before)
{
    struct pin_process *all = pin_with_room(pass->found, pass->nfound, sizeof *all);
    if (!all)
        return -1;
    pass->found = all;
    struct pin_process *process = &all[pass->nfound++];
    int64_t now = time_in(pass);
    *process = (struct pin_process){.pid = pid,
                                    .inode = inode,
                                    .clock.id = before ? before->clock.id : 0,
                                    .clock_at = now,
                                    .threads_at = now};
    /* Most of an idle node's processes are the kernel's threads, a handful for each CPU. */
    bool same = before && before->inode == inode;
    if (!same || !before->info.kernel) {
        pin_process_clock_read(&process->clock, pid);
        if (!same || !has_slept_since(before, process->clock.time))
            return examine(pass, process, before);
    }
    *process = *before;
    *before = (struct pin_process){.pid = pid};
    process->clock_at = process->threads_at = now;
    process->percent = 0;
    for (size_t i = 0; i < process->npinned; i++)
        process->pinned[i].percent = 0;
    return 0;
}

/* To be called with rising pids. */
static struct pin_process *find_before(struct pass *pass, pid_t pid)
{
    const struct pin_procscan *scan = pass->scan;
    while (pass->old < scan->nprocesses && scan->processes[pass->old].pid < pid)
        pass->old++;
    struct pin_process *before = pass->old < scan->nprocesses ? &scan->processes[pass->old] : NULL;
    return before && before->pid == pid ? before : NULL;
}

static int visit_listed(struct pass *pass, DIR *proc)
{
    for (const struct dirent *entry; (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && visit(pass, pid, entry->d_ino, find_before(pass, pid)) < 0)
            return -1;
    }
    return 0;
}

/* The known processes below `end` that have not been visited. */
static int visit_known(struct pass *pass, pid_t end)
{
    const struct pin_procscan *scan = pass->scan;
    for (; pass->old < scan->nprocesses && scan->processes[pass->old].pid < end; pass->old++) {
        struct pin_process *before = &scan->processes[pass->old];
        if (before->clock.time >= 0 && visit(pass, before->pid, before->inode, before) < 0)
            return -1;
    }
    return 0;
}

/* Those from `first` to `last` may be new, even if their pids are known. */
static int visit_known_and_new(struct pass *pass, pid_t first, pid_t last)
{
    if (visit_known(pass, first) < 0)
        return -1;
    for (pid_t pid = first; pid <= last; pid++) {
        clockid_t clock;
        if (clock_getcpuclockid(pid, &clock) == 0 &&
            visit(pass, pid, 0, find_before(pass, pid)) < 0)
            return -1;
    }
    find_before(pass, last + 1);
    return visit_known(pass, INT_MAX);
}

static pid_t read_last_pid(void)
{
    char text[16];
    pin_read_textf(text, sizeof text, "/proc/sys/kernel/ns_last_pid");
    return (pid_t)strtol(text, NULL, 10);
}

/* To list /proc, the kernel passes every thread. It gives out pids in order, so for a while it is
 * enough to try those that it has given out since. */
static int visit_all(struct pass *pass, struct pin_error *err)
{
    struct pin_procscan *scan = pass->scan;
    pid_t last = read_last_pid(), listed = scan->listed_to;
    if (listed > 0 && last >= listed && last - listed <= MOST_NEW_PIDS && !scan->partial &&
        pass->now - scan->listed_at < LISTING_MS)
        return visit_known_and_new(pass, MAX(listed - UNFINISHED_FORKS, 1), last) < 0
                   ? pin_fail_memory(err)
                   : 0;
    DIR *proc = opendir("/proc");
    if (!proc)
        return pin_fail_errno(err, "cannot read /proc");
    int result = visit_listed(pass, proc);
    closedir(proc);
    scan->listed_to = last;
    scan->listed_at = pass->now;
    return result < 0 ? pin_fail_memory(err) : 0;
}

/* A thread that is not known to have been busy must be runnable twice, a moment apart. */
static void confirm(struct pin_procscan *scan)
{
    bool waited = false;
    for (size_t p = 0; p < scan->nprocesses; p++) {
        for (size_t t = 0; t < scan->processes[p].npinned; t++) {
            struct pin_pinned_thread *thread = &scan->processes[p].pinned[t];
            if (!thread->unconfirmed)
                continue;
            if (!waited)
                usleep(SECOND_LOOK_MICROSECONDS);
            waited = true;
            struct pin_proc info;
            thread->busy = pin_proc_read(thread->id, &info) == 0 && info.state == 'R';
            thread->unconfirmed = false;
        }
    }
}

int pin_procscan_update(struct pin_procscan *scan, int64_t now, struct pin_error *err)
{
    struct pass pass = {scan, now, pin_now(), .mask = hwloc_bitmap_alloc(),
                        .judged_mask = hwloc_bitmap_alloc()};
    int result = pass.mask && pass.judged_mask ? visit_all(&pass, err) : pin_fail_memory(err);
    hwloc_bitmap_free(pass.mask);
    hwloc_bitmap_free(pass.judged_mask);
    free_processes(scan);
    scan->processes = pass.found;
    scan->nprocesses = pass.nfound;
    if (result < 0) {
        pin_procscan_clear(scan);
        return -1;
    }
    /* Whoever can see kernel threads can see everything. */
    scan->partial = true;
    for (size_t i = 0; scan->partial && i < scan->nprocesses; i++)
        scan->partial = !scan->processes[i].info.kernel;
    confirm(scan);
    return 0;
}

static int by_pid(const void *pid, const void *process)
{
    return PIN_COMPARE(*(const pid_t *)pid, ((const struct pin_process *)process)->pid);
}

const struct pin_process *pin_procscan_find(const struct pin_procscan *scan, pid_t pid)
{
    return scan->processes
               ? bsearch(&pid, scan->processes, scan->nprocesses, sizeof *scan->processes, by_pid)
               : NULL;
}

void pin_procscan_clear(struct pin_procscan *scan)
{
    free_processes(scan);
    scan->listed_to = 0;
}
