#include "launcher/agent/watch/holdings.h"

#include <linux/kcmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher/util/proctree.h"
#include "libpin/sys/memory.h"

/* As a child of system() does until its exec. */
static bool shares_memory_with_parent(pid_t process)
{
    return syscall(SYS_kcmp, process, pin_proc_parent(process), KCMP_VM, 0, 0) == 0;
}

static void add_process(void *context, pid_t process, pid_t thread)
{
    struct rank_processes *processes = context;
    if (thread != process || (processes->count > 0 && shares_memory_with_parent(process)))
        return;
    processes->pids = xgrow(processes->pids, processes->count, sizeof *processes->pids);
    processes->pids[processes->count++] = process;
}

struct rank_processes *holdings_find_processes(const struct part *part, const pid_t pids[])
{
    struct rank_processes *ranks = xcalloc(part->nranks, sizeof *ranks);
    struct orphan *orphans = proctree_orphans(pids, part->nranks, part->jobspec->id);
    for (size_t i = 0; i < part->nranks; i++) {
        if (pids[i] > 0)
            pin_proc_walk(pids[i], add_process, &ranks[i]);
    }
    for (const struct orphan *orphan = orphans; orphan->pid; orphan++)
        pin_proc_walk(orphan->pid, add_process, &ranks[orphan->local_rank]);
    free(orphans);
    return ranks;
}

void holdings_free_processes(struct rank_processes *ranks, size_t nranks)
{
    for (size_t i = 0; i < nranks; i++)
        free(ranks[i].pids);
    free(ranks);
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
    char text[4096];
    pin_read_textf(text, sizeof text, "/proc/%d/smaps_rollup", process);
    return pin_memory_figure(text, "Pss:") * 1024 ?: resident_size(process);
}

/* Forked processes have most pages in common. Finding out how many takes a walk through all of
 * them, so that waits until it matters. */
int64_t holdings_resident(const struct rank_processes *processes, int64_t limit)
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

/* A file in /dev/shm may be mapped as well, so only the larger of those two figures counts. */
static int64_t add_up(const struct part *part, const struct rank_processes ranks[],
                      const struct shm_files *files, struct pin_held (*measure)(pid_t),
                      int64_t bytes[])
{
    int64_t all_own = 0, all_mapped = 0, all_written = 0;
    for (size_t i = 0; i < part->nranks; i++) {
        int64_t own = 0, mapped = 0, written = shm_files_size(files, i);
        for (size_t p = 0; p < ranks[i].count; p++) {
            struct pin_held held = measure(ranks[i].pids[p]);
            own += held.anonymous + held.swapped;
            mapped += held.shared;
        }
        bytes[i] = own + MAX(mapped, written);
        all_own += own;
        all_mapped += mapped;
        all_written += written;
    }
    return all_own + MAX(all_mapped, all_written);
}

int64_t holdings_against_claim(const struct part *part, const struct rank_processes ranks[],
                               struct shm_files *files, int64_t bytes[])
{
    if (shm_files_begin_look(files)) {
        for (size_t i = 0; i < part->nranks; i++) {
            for (size_t p = 0; p < ranks[i].count; p++)
                shm_files_look_at(files, ranks[i].pids[p], i);
        }
    }
    int64_t at_most = add_up(part, ranks, files, pin_memory_mapped, bytes);
    bool is_near = at_most > pin_request_memory(&part->request) / 8 * 7;
    return is_near ? add_up(part, ranks, files, pin_memory_own, bytes) : at_most;
}
