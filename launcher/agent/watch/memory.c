#include "launcher/agent/watch/memory.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/agent/watch/kept_file.h"
#include "launcher/util/exit.h"
#include "libpin/sys/proc.h"

enum {
    MIN_INTERVAL_MS = 10,
    INTERVAL_MS = 100, /* the longest under a limit or a claim */
    MAX_INTERVAL_MS = 5000,
    HOST_INTERVAL_MS = 1000,
    NOTABLE_GROWTH = 1 << 20,
    GROWTH_MS = 2000, /* growth is measured over this long at least */
    DYING_MS = 1000,  /* for a rank that the kernel has killed to exit, which tells which it was */
    REAPING_MS = 500,
};

struct sample {
    int64_t time, bytes;
};

struct memory_history {
    struct sample older, newer, last;
    int64_t peak;
    int64_t written; /* to any file, as of the last look */
    int io;          /* the rank's /proc/PID/io, which only root can open once it has died */
};

/* The kernel does not say whom it has killed, except in a log that few may read. */
static int64_t count_oom_kills(void)
{
    char text[16384];
    pin_read_textf(text, sizeof text, "/proc/vmstat");
    return pin_memory_figure(text, "oom_kill ");
}

static int64_t claim_of(const struct memory *memory)
{
    return pin_request_memory(&memory->failures->part->request);
}

/* Only the system daemon makes such a cgroup. Empty if there is none. */
static const char *cgroup_of_claim(const struct memory *memory)
{
    return pin_get_text(memory->cores->ask.reply.body, "memory_cgroup", NULL);
}

static bool kernel_has_enforced_claim(const struct memory *memory)
{
    const char *folder = cgroup_of_claim(memory);
    return *folder && pin_memory_limit_has_killed(folder);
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

static int64_t last_size(const struct memory_history *history)
{
    return history->last.bytes;
}

static int64_t loss(const struct memory_history *history)
{
    return history->peak - history->last.bytes;
}

static size_t rank_with_most(const struct memory *memory,
                             int64_t (*figure)(const struct memory_history *))
{
    size_t found = 0;
    for (size_t i = 1; i < memory->failures->part->nranks; i++)
        found = figure(&memory->histories[i]) > figure(&memory->histories[found]) ? i : found;
    return found;
}

/* No grace period: it would go on growing. Only a child's pid is surely not reused, so a process
 * outside the rank's group is killed once it is an orphan. */
static void kill_rank(const struct memory *memory, size_t local_rank,
                      const struct rank_processes *processes)
{
    if (memory->pids[local_rank] > 0)
        kill(-memory->pids[local_rank], SIGKILL);
    for (size_t i = 0; i < processes->count; i++) {
        if (pin_proc_parent(processes->items[i].pid) == getpid())
            kill(processes->items[i].pid, SIGKILL);
    }
}

static void blame_for_limit(struct memory *memory, size_t local_rank, int64_t limit)
{
    char *size = describe(&memory->histories[local_rank]);
    failures_blame(
        memory->failures, local_rank, FAILURE_ON_PURPOSE, EXIT_SIGNAL + SIGKILL,
        xformat("passed the --mem-limit of %s: it holds %s; raise the limit, or look for "
                "a leak or for messages that come faster than it receives them",
                pin_size_text(limit).text, size));
    free(size);
}

struct writes {
    pid_t rank;
    int64_t bytes;
};

static void add_descendants_writes(void *context, pid_t process, pid_t thread)
{
    struct writes *writes = context;
    char text[256];
    if (process == thread && process != writes->rank &&
        pin_read_textf(text, sizeof text, "/proc/%d/io", process) > 0)
        writes->bytes += pin_memory_figure(text, "wchar:");
}

/* These include those of the children that it has reaped. */
static int64_t read_own_writes(struct memory *memory, size_t local_rank)
{
    char text[256];
    kept_file_read(&memory->histories[local_rank].io, text, sizeof text, "/proc/%d/io",
                   memory->pids[local_rank]);
    return pin_memory_figure(text, "wchar:");
}

void memory_on_started(struct memory *memory)
{
    for (size_t i = 0; claim_of(memory) && i < memory->failures->part->nranks; i++) {
        if (memory->pids[i] > 0)
            read_own_writes(memory, i);
    }
}

void memory_last_look(struct memory *memory, size_t local_rank)
{
    if (!*cgroup_of_claim(memory) || memory->pids[local_rank] <= 0)
        return;
    struct writes writes = {memory->pids[local_rank], read_own_writes(memory, local_rank)};
    pin_proc_walk(writes.rank, add_descendants_writes, &writes);
    struct memory_history *history = &memory->histories[local_rank];
    history->written = MAX(history->written, writes.bytes);
}

static int64_t written(const struct memory_history *history)
{
    return history->written;
}

/* Files can fill a claim between two samples, and the kernel then kills the largest process,
 * whoever wrote them. Returns their size and sets *local_rank to their writer, or returns 0. */
static int64_t find_unseen_files(struct memory *memory, size_t *local_rank)
{
    int64_t shared = pin_memory_shared_in(cgroup_of_claim(memory));
    if (memory->failures->failed || shared <= memory->histories[*local_rank].peak)
        return 0;
    /* What a dying process has written is hidden until its parent has reaped it. */
    for (int64_t deadline = pin_now() + REAPING_MS; pin_now() < deadline;) {
        for (size_t i = 0; i < memory->failures->part->nranks; i++)
            memory_last_look(memory, i);
        size_t writer = rank_with_most(memory, written);
        if (memory->histories[writer].written >= shared / 2) {
            *local_rank = writer;
            return shared;
        }
        usleep(1000 * MIN_INTERVAL_MS);
    }
    return 0;
}

static void blame_for_claim(struct memory *memory, size_t local_rank, bool by_kernel)
{
    int64_t unseen = by_kernel ? find_unseen_files(memory, &local_rank) : 0;
    const struct memory_history *history = &memory->histories[local_rank];
    int64_t files = MAX(shm_files_size(&memory->files, local_rank), unseen);
    int64_t peak = MAX(history->peak, unseen);
    char *size = by_kernel ? xstrdup(pin_size_text(peak).text) : describe(history);
    failures_blame(memory->failures, local_rank, FAILURE_ON_PURPOSE, EXIT_SIGNAL + SIGKILL,
                   xformat("passed the job's claim of %s of memory on that host%s %s%s; claim "
                           "more, or look for a leak",
                           pin_size_text(claim_of(memory)).text,
                           by_kernel ? ", which the kernel enforces: it held" : ": it holds", size,
                           files > peak / 2 ? ", mostly in /dev/shm" : ""));
    free(size);
}

/* Returns what the ranks hold together. */
static int64_t check_limit(struct memory *memory, const struct rank_processes ranks[],
                           int64_t limit)
{
    int64_t total = 0;
    for (size_t i = 0; i < memory->failures->part->nranks; i++) {
        int64_t bytes = holdings_resident(&ranks[i], limit);
        if (bytes > 0)
            record(&memory->histories[i], bytes);
        if (limit && bytes > limit) {
            blame_for_limit(memory, i, limit);
            kill_rank(memory, i, &ranks[i]);
        }
        total += bytes;
    }
    return total;
}

/* The same, as a claim counts. */
static int64_t check_claim(struct memory *memory, const struct rank_processes ranks[])
{
    const struct part *part = memory->failures->part;
    int64_t *bytes = xcalloc(part->nranks, sizeof *bytes);
    int64_t total = holdings_against_claim(part, ranks, &memory->files, bytes);
    for (size_t i = 0; i < part->nranks; i++)
        record(&memory->histories[i], bytes[i]);
    free(bytes);
    if (total > claim_of(memory)) {
        size_t largest = rank_with_most(memory, last_size);
        blame_for_claim(memory, largest, false);
        kill_rank(memory, largest, &ranks[largest]);
    } else if (!memory->enforced_at && kernel_has_enforced_claim(memory)) {
        memory->enforced_at = pin_now();
    }
    if (memory->enforced_at && pin_now() - memory->enforced_at >= DYING_MS)
        blame_for_claim(memory, rank_with_most(memory, loss), true); /* its script lives on */
    return total;
}

static void warn_of_shortage(struct memory *memory, struct pin_memory claim)
{
    const struct failures *failures = memory->failures;
    char *left = shortage_look(&memory->shortage, claim);
    if (left && !failures->failed) {
        size_t largest = rank_with_most(memory, last_size);
        char *size = describe(&memory->histories[largest]);
        uplink_warn(failures->up, "memory",
                    "memory is running out: %s; rank %d holds the most of this job, %s", left,
                    failures->part->ranks[largest], size);
        free(size);
    }
    free(left);
}

static void look_at_host(struct memory *memory, int64_t held)
{
    int64_t claim = claim_of(memory);
    memory->kills[1] = memory->kills[0];
    memory->kills[0] = count_oom_kills();
    warn_of_shortage(memory, (struct pin_memory){claim, MAX(claim - held, 0)});
    memory->host_due = pin_now() + MIN(memory->shortage.next_look, HOST_INTERVAL_MS);
    memory->held_at_look = held;
}

static void on_sample(void *context)
{
    struct memory *memory = context;
    const struct part *part = memory->failures->part;
    int64_t began = pin_now(), limit = (int64_t)part->jobspec->job.mem_limit;
    int64_t claim = claim_of(memory), held = 0;
    holdings_find_processes(&memory->holdings, part, memory->pids);
    if (limit || !claim)
        held = check_limit(memory, memory->holdings.ranks, limit);
    if (claim)
        held = check_claim(memory, memory->holdings.ranks);
    /* The host's figures cost more than the ranks', which a limit or a claim needs so often. */
    if (!(limit || claim) || began >= memory->host_due ||
        held - memory->held_at_look >= NOTABLE_GROWTH)
        look_at_host(memory, held);
    memory->interval = MIN(memory->interval * 2, limit || claim ? INTERVAL_MS : MAX_INTERVAL_MS);
    memory->interval = MAX(MIN(memory->interval, memory->shortage.next_look), MIN_INTERVAL_MS);
    timer_start_sparingly(memory->timer, memory->interval, began);
}

void memory_watch(struct memory *memory, struct event_base *base)
{
    size_t nranks = memory->failures->part->nranks;
    struct sample start = {pin_now(), 0};
    memory->histories = xcalloc(nranks, sizeof *memory->histories);
    for (size_t i = 0; i < nranks; i++)
        memory->histories[i] = (struct memory_history){start, start, start, .io = -1};
    memory->kills[0] = memory->kills[1] = count_oom_kills();
    shm_files_init(&memory->files);
    memory->timer = timer_new(base, on_sample, memory);
    memory->interval = claim_of(memory) ? MIN_INTERVAL_MS : INTERVAL_MS;
    timer_start(memory->timer, memory->interval);
}

static bool any_rank_runs(const struct memory *memory)
{
    for (size_t i = 0; i < memory->failures->part->nranks; i++) {
        if (memory->pids[i] > 0)
            return true;
    }
    return false;
}

/* The kernel kills the largest process, though another rank may hold more in files. And a script
 * may hide that its program was killed. */
static void explain_enforcement(struct memory *memory, size_t local_rank, bool killed, int64_t peak)
{
    if (killed || peak > memory->failures->part->request.memory) {
        struct memory_history *history = &memory->histories[local_rank];
        record(history, MAX(history->last.bytes, peak));
        size_t largest = rank_with_most(memory, last_size);
        bool has_files = shm_files_size(&memory->files, largest) > history->last.bytes;
        blame_for_claim(memory, has_files ? largest : local_rank, true);
    } else if (!any_rank_runs(memory)) {
        blame_for_claim(memory, rank_with_most(memory, loss), true);
    }
}

void memory_on_exit(struct memory *memory, size_t local_rank, int status, const struct rusage *used)
{
    /* A wrapper script passes its program's death on as a status. And a large process takes a
     * while to die, so the last sample may have counted this kill already. */
    bool killed = WIFSIGNALED(status) ? WTERMSIG(status) == SIGKILL
                                      : WEXITSTATUS(status) == EXIT_SIGNAL + SIGKILL;
    if (claim_of(memory) && kernel_has_enforced_claim(memory)) {
        explain_enforcement(memory, local_rank, killed, (int64_t)used->ru_maxrss << 10);
        return;
    }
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
