#include "launcher/agent/watch/memory.h"

#include <fcntl.h>
#include <linux/kcmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/util/exit.h"
#include "launcher/util/proctree.h"
#include "libpin/sys/proc.h"

enum {
    MIN_INTERVAL_MS = 100, /* and the only one under a limit */
    MAX_INTERVAL_MS = 5000,
    GROWTH_MS = 2000, /* growth is measured over this long at least */
};

struct sample {
    int64_t time, bytes;
};

struct memory_history {
    struct sample older, newer, last;
    int64_t peak;
};

/* The number after `key` in a file, or 0. */
static int64_t read_figure(const char *path, const char *key)
{
    char text[16384];
    pin_read_text(AT_FDCWD, path, text, sizeof text);
    const char *line = strstr(text, key);
    return line ? strtoll(line + strlen(key), NULL, 10) : 0;
}

/* The kernel does not say whom it has killed, except in a log that few may read. */
static int64_t count_oom_kills(void)
{
    return read_figure("/proc/vmstat", "\noom_kill ");
}

/* A rank's processes at one moment. */
struct processes {
    pid_t *pids;
    size_t count;
};

/* As a child of system() does until its exec. */
static bool shares_memory_with_parent(pid_t process)
{
    return syscall(SYS_kcmp, process, pin_proc_parent(process), KCMP_VM, 0, 0) == 0;
}

static void add_process(void *context, pid_t process, pid_t thread)
{
    struct processes *processes = context;
    if (thread != process || (processes->count > 0 && shares_memory_with_parent(process)))
        return;
    processes->pids = xgrow(processes->pids, processes->count, sizeof *processes->pids);
    processes->pids[processes->count++] = process;
}

static int64_t resident_size(pid_t process)
{
    char text[128];
    pin_read_textf(text, sizeof text, "/proc/%d/statm", process);
    return strtoll(text + strcspn(text, " "), NULL, 10) * getpagesize();
}

/* A page that N processes have in common counts 1/N for each. */
static int64_t proportional_size(pid_t process)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/smaps_rollup", process);
    return read_figure(path, "\nPss:") << 10 ?: resident_size(process);
}

/* Forked processes have most pages in common. Finding out how many takes a walk through all of
 * them, so that waits until it matters. */
static int64_t total_memory(const struct processes *processes, int64_t limit)
{
    int64_t sum = 0, largest = 0, proportional_sum = 0;
    for (size_t i = 0; i < processes->count; i++) {
        int64_t bytes = resident_size(processes->pids[i]);
        sum += bytes;
        largest = MAX(largest, bytes);
    }
    if (!limit || sum <= limit || processes->count == 1)
        return sum;
    for (size_t i = 0; i < processes->count; i++)
        proportional_sum += proportional_size(processes->pids[i]);
    return MAX(proportional_sum, largest);
}

static void record(struct memory_history *history, int64_t bytes)
{
    history->last = (struct sample){pin_now(), bytes};
    history->peak = MAX(history->peak, bytes);
    if (history->last.time - history->newer.time >= GROWTH_MS) {
        history->older = history->newer;
        history->newer = history->last;
    }
}

/* The caller frees it. */
static char *describe(const struct memory_history *history)
{
    struct sample from = history->older, to = history->last;
    int64_t rate = (to.bytes - from.bytes) * 1000 / MAX(to.time - from.time, 1);
    if (rate <= 0)
        return xstrdup(pin_size_text(to.bytes).text);
    return xformat("%s, growing by %s a second", pin_size_text(to.bytes).text,
                   pin_size_text(rate).text);
}

static void check_rank(struct memory *memory, size_t local_rank, const struct processes *processes,
                       int64_t limit)
{
    int64_t bytes = total_memory(processes, limit);
    if (bytes > 0)
        record(&memory->histories[local_rank], bytes);
    if (!limit || bytes <= limit)
        return;
    char *size = describe(&memory->histories[local_rank]);
    failures_blame(
        memory->failures, local_rank, FAILURE_ON_PURPOSE, EXIT_SIGNAL + SIGKILL,
        xformat("passed the --mem-limit of %s: it holds %s; raise the limit, or look for "
                "a leak or for messages that come faster than it receives them",
                pin_size_text(limit).text, size));
    free(size);
    /* No grace period: it would go on growing. Only a child's pid is surely not reused, so a
     * process outside the rank's group is killed once it is an orphan. */
    if (memory->pids[local_rank] > 0)
        kill(-memory->pids[local_rank], SIGKILL);
    for (size_t i = 0; i < processes->count; i++) {
        if (pin_proc_parent(processes->pids[i]) == getpid())
            kill(processes->pids[i], SIGKILL);
    }
}

static void on_sample(void *context)
{
    struct memory *memory = context;
    const struct part *part = memory->failures->part;
    int64_t began = pin_now(), limit = (int64_t)part->jobspec->job.mem_limit;
    memory->kills[1] = memory->kills[0];
    memory->kills[0] = count_oom_kills();
    struct orphan *orphans = proctree_orphans(memory->pids, part->nranks, part->jobspec->id);
    for (size_t i = 0; i < part->nranks; i++) {
        struct processes processes = {0};
        if (memory->pids[i] > 0)
            pin_proc_walk(memory->pids[i], add_process, &processes);
        for (const struct orphan *orphan = orphans; orphan->pid; orphan++) {
            if (orphan->local_rank == i)
                pin_proc_walk(orphan->pid, add_process, &processes);
        }
        check_rank(memory, i, &processes, limit);
        free(processes.pids);
    }
    free(orphans);
    if (!limit)
        memory->interval = MIN(memory->interval * 2, MAX_INTERVAL_MS);
    timer_start_sparingly(memory->timer, memory->interval, began);
}

void memory_watch(struct memory *memory, struct event_base *base)
{
    size_t nranks = memory->failures->part->nranks;
    struct sample start = {pin_now(), 0};
    memory->histories = xcalloc(nranks, sizeof *memory->histories);
    for (size_t i = 0; i < nranks; i++)
        memory->histories[i] = (struct memory_history){start, start, start, 0};
    memory->kills[0] = memory->kills[1] = count_oom_kills();
    memory->timer = timer_new(base, on_sample, memory);
    memory->interval = MIN_INTERVAL_MS;
    timer_start(memory->timer, memory->interval);
}

void memory_on_exit(struct memory *memory, size_t local_rank, int status, const struct rusage *used)
{
    /* A wrapper script passes its program's death on as a status. And a large process takes a
     * while to die, so the last sample may have counted this kill already. */
    bool killed = WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL
                                      : WEXITSTATUS(status) == EXIT_SIGNAL + SIGKILL;
    if (!killed || count_oom_kills() == memory->kills[1])
        return;
    struct memory_history *history = &memory->histories[local_rank];
    record(history, MAX(history->last.bytes, (int64_t)used->ru_maxrss << 10));
    char *size = describe(history);
    failures_blame(memory->failures, local_rank, FAILURE_OF_RANK, EXIT_SIGNAL + SIGKILL,
                   xformat("was killed by the kernel for lack of memory, when it held %s; give the "
                           "job more memory, run fewer ranks on a host, or look for a leak",
                           size));
    free(size);
}

int64_t memory_peak(const struct memory *memory, size_t local_rank)
{
    return memory->histories[local_rank].peak;
}
