#include "launcher/agent/watch/holdings.h"

#include <linux/kcmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "launcher/agent/watch/kept_file.h"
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
    if (thread != process)
        return;
    if (processes->count > 0 && shares_memory_with_parent(process)) {
        processes->has_left_out = true;
        return;
    }
    processes->items = xgrow(processes->items, processes->count, sizeof *processes->items);
    processes->items[processes->count++] = (struct rank_process){process, .statm = -1};
}

static void forget(struct rank_processes *processes)
{
    for (size_t i = 0; i < processes->count; i++)
        pin_close(&processes->items[i].statm);
    free(processes->items);
    *processes = (struct rank_processes){0};
}

static size_t count_children(void)
{
    pid_t *children = proctree_children();
    size_t count = 0;
    while (children[count])
        count++;
    free(children);
    return count;
}

/* Returns false if a process may yet turn out to be a rank's, as a container's does at its exec. */
static bool search(struct rank_processes ranks[], const struct part *part, const pid_t pids[])
{
    struct orphan *orphans = proctree_orphans(pids, part->nranks, part->jobspec->id);
    size_t nchildren = 0;
    for (size_t i = 0; i < part->nranks; i++) {
        forget(&ranks[i]);
        if (pids[i] > 0)
            pin_proc_walk(pids[i], add_process, &ranks[i]);
        nchildren += pids[i] > 0;
    }
    for (const struct orphan *orphan = orphans; orphan->pid; orphan++, nchildren++)
        pin_proc_walk(orphan->pid, add_process, &ranks[orphan->local_rank]);
    free(orphans);
    bool is_complete = nchildren == count_children();
    for (size_t i = 0; i < part->nranks; i++)
        is_complete &= !ranks[i].has_left_out;
    return is_complete;
}

/* Returns whether all have their file open. The pid of another may soon be a stranger's. */
static bool read_sizes(struct rank_processes ranks[], size_t nranks)
{
    bool are_open = true;
    for (size_t i = 0; i < nranks; i++) {
        for (size_t p = 0; p < ranks[i].count; p++) {
            struct rank_process *it = &ranks[i].items[p];
            char text[128];
            kept_file_read(&it->statm, text, sizeof text, "/proc/%d/statm", it->pid);
            it->resident = strtoll(text + strcspn(text, " "), NULL, 10) * getpagesize();
            are_open &= it->statm >= 0;
        }
    }
    return are_open;
}

void holdings_find_processes(struct holdings *holdings, const struct part *part, const pid_t pids[])
{
    if (!holdings->ranks)
        holdings->ranks = xcalloc(part->nranks, sizeof *holdings->ranks);
    if (!births_look(&holdings->births, part->nranks) && holdings->is_settled &&
        read_sizes(holdings->ranks, part->nranks))
        return;
    holdings->is_settled = search(holdings->ranks, part, pids);
    holdings->is_settled &= read_sizes(holdings->ranks, part->nranks);
}

/* A page that N processes have in common counts 1/N for each. */
static int64_t proportional_size(const struct rank_process *process)
{
    char text[4096];
    pin_read_textf(text, sizeof text, "/proc/%d/smaps_rollup", process->pid);
    return pin_memory_figure(text, "Pss:") * 1024 ?: process->resident;
}

/* Forked processes have most pages in common. Finding out how many takes a walk through all of
 * them, so that waits until it matters. */
int64_t holdings_resident(const struct rank_processes *processes, int64_t limit)
{
    int64_t sum = 0, largest = 0, proportional_sum = 0;
    for (size_t i = 0; i < processes->count; i++) {
        sum += processes->items[i].resident;
        largest = MAX(largest, processes->items[i].resident);
    }
    if (!limit || sum <= limit || processes->count == 1)
        return sum;
    for (size_t i = 0; i < processes->count; i++)
        proportional_sum += proportional_size(&processes->items[i]);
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
            struct pin_held held = measure(ranks[i].items[p].pid);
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
                shm_files_look_at(files, ranks[i].items[p].pid, i);
        }
    }
    int64_t at_most = add_up(part, ranks, files, pin_memory_mapped, bytes);
    bool is_near = at_most > pin_request_memory(&part->request) / 8 * 7;
    return is_near ? add_up(part, ranks, files, pin_memory_own, bytes) : at_most;
}
