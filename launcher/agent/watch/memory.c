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
    SHORTEST_PAUSE_MS = 100, /* and the only one under a limit */
    LONGEST_PAUSE_MS = 5000,
    GROWTH_MS = 2000, /* growth is measured over this long at least */
};

struct sample {
    int64_t time, bytes;
};

struct footprint {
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
static int64_t count_kills(void)
{
    return read_figure("/proc/vmstat", "\noom_kill ");
}

/* A rank's processes, at one look. */
struct household {
    pid_t *members;
    size_t count;
};

/* As a child of system() does until its exec. */
static bool lives_in_its_parent(pid_t process)
{
    return syscall(SYS_kcmp, process, pin_proc_parent(process), KCMP_VM, 0, 0) == 0;
}

static void add_member(void *context, pid_t process, pid_t thread)
{
    struct household *household = context;
    if (thread != process || (household->count > 0 && lives_in_its_parent(process)))
        return;
    household->members = xgrow(household->members, household->count, sizeof *household->members);
    household->members[household->count++] = process;
}

static int64_t resident(pid_t process)
{
    char path[32], text[128];
    snprintf(path, sizeof path, "/proc/%d/statm", process);
    pin_read_text(AT_FDCWD, path, text, sizeof text);
    return strtoll(text + strcspn(text, " "), NULL, 10) * getpagesize();
}

/* Its share of each page. */
static int64_t proportional(pid_t process)
{
    char path[48];
    snprintf(path, sizeof path, "/proc/%d/smaps_rollup", process);
    return read_figure(path, "\nPss:") << 10 ?: resident(process);
}

/* Forked processes have most pages in common. Finding out how many takes a walk through all of
 * them, so that waits until it matters. */
static int64_t weigh(const struct household *household, int64_t limit)
{
    int64_t sum = 0, largest = 0, shares = 0;
    for (size_t i = 0; i < household->count; i++) {
        int64_t bytes = resident(household->members[i]);
        sum += bytes;
        largest = MAX(largest, bytes);
    }
    if (!limit || sum <= limit || household->count == 1)
        return sum;
    for (size_t i = 0; i < household->count; i++)
        shares += proportional(household->members[i]);
    return MAX(shares, largest);
}

static void record(struct footprint *footprint, int64_t bytes)
{
    footprint->last = (struct sample){pin_now(), bytes};
    footprint->peak = MAX(footprint->peak, bytes);
    if (footprint->last.time - footprint->newer.time >= GROWTH_MS) {
        footprint->older = footprint->newer;
        footprint->newer = footprint->last;
    }
}

/* The caller frees it. */
static char *describe(const struct footprint *footprint)
{
    struct sample from = footprint->older, to = footprint->last;
    int64_t rate = (to.bytes - from.bytes) * 1000 / MAX(to.time - from.time, 1);
    if (rate <= 0)
        return xstrdup(pin_size_text(to.bytes).text);
    return xformat("%s, growing by %s a second", pin_size_text(to.bytes).text,
                   pin_size_text(rate).text);
}

static void judge(struct memory *memory, size_t local_rank, const struct household *household,
                  int64_t limit)
{
    int64_t bytes = weigh(household, limit);
    if (bytes > 0)
        record(&memory->footprints[local_rank], bytes);
    if (!limit || bytes <= limit)
        return;
    char *size = describe(&memory->footprints[local_rank]);
    failures_blame(
        memory->failures, local_rank, FAILURE_ON_PURPOSE, EXIT_SIGNAL + SIGKILL,
        xformat("passed the --mem-limit of %s: it holds %s; raise the limit, or look for "
                "a leak or for messages that come faster than it receives them",
                pin_size_text(limit).text, size));
    free(size);
    /* It would go on growing in any time of grace. Only a child's id is surely not reused, so what
     * is outside the rank's group has its turn as an orphan. */
    if (memory->pids[local_rank] > 0)
        kill(-memory->pids[local_rank], SIGKILL);
    for (size_t i = 0; i < household->count; i++) {
        if (pin_proc_parent(household->members[i]) == getpid())
            kill(household->members[i], SIGKILL);
    }
}

static void on_look(void *context)
{
    struct memory *memory = context;
    const struct part *part = memory->failures->part;
    int64_t began = pin_now(), limit = (int64_t)part->jobspec->job.mem_limit;
    memory->kills[1] = memory->kills[0];
    memory->kills[0] = count_kills();
    struct orphan *orphans = proctree_orphans(memory->pids, part->nranks, part->jobspec->id);
    for (size_t i = 0; i < part->nranks; i++) {
        struct household household = {0};
        if (memory->pids[i] > 0)
            proctree_walk(memory->pids[i], add_member, &household);
        for (const struct orphan *orphan = orphans; orphan->pid; orphan++) {
            if (orphan->local_rank == i)
                proctree_walk(orphan->pid, add_member, &household);
        }
        judge(memory, i, &household, limit);
        free(household.members);
    }
    free(orphans);
    if (!limit)
        memory->interval = MIN(memory->interval * 2, LONGEST_PAUSE_MS);
    timer_start_sparingly(memory->timer, memory->interval, began);
}

void memory_watch(struct memory *memory, struct event_base *base)
{
    size_t nranks = memory->failures->part->nranks;
    struct sample start = {pin_now(), 0};
    memory->footprints = xcalloc(nranks, sizeof *memory->footprints);
    for (size_t i = 0; i < nranks; i++)
        memory->footprints[i] = (struct footprint){start, start, start, 0};
    memory->kills[0] = memory->kills[1] = count_kills();
    memory->timer = timer_new(base, on_look, memory);
    memory->interval = SHORTEST_PAUSE_MS;
    timer_start(memory->timer, memory->interval);
}

void memory_on_exit(struct memory *memory, size_t local_rank, int status, const struct rusage *used)
{
    /* A wrapper script passes its program's death on as a status. And a large process takes a
     * while to die, so the last look may have counted this kill already. */
    bool killed = WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL
                                      : WEXITSTATUS(status) == EXIT_SIGNAL + SIGKILL;
    if (!killed || count_kills() == memory->kills[1])
        return;
    struct footprint *footprint = &memory->footprints[local_rank];
    record(footprint, MAX(footprint->last.bytes, (int64_t)used->ru_maxrss << 10));
    char *size = describe(footprint);
    failures_blame(memory->failures, local_rank, FAILURE_OF_RANK, EXIT_SIGNAL + SIGKILL,
                   xformat("was killed by the kernel for lack of memory, when it held %s; give the "
                           "job more memory, run fewer ranks on a host, or look for a leak",
                           size));
    free(size);
}

int64_t memory_peak(const struct memory *memory, size_t local_rank)
{
    return memory->footprints[local_rank].peak;
}
