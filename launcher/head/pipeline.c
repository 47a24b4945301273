#include "launcher/head/pipeline.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "launcher/head/pipes.h"
#include "libpin/sys/proc.h"

#define WAITING_MARK "pinrun-waits"

enum { MOST_ANCESTORS = 64 };

/* How the search has come to the end of a pipe. */
enum { UNSEEN = 0, DOWNSTREAM = PIPE_WRITES, UPSTREAM = PIPE_READS };

struct search {
    pid_t ancestors[MOST_ANCESTORS];
    size_t nancestors;
    size_t ninner; /* so many of them are inside the rank that this job may be nested in */
    struct pipe_ends ends;
    size_t nown;       /* so many ends count as this job's */
    bool *is_followed; /* by end: the search has been along its pipe */
    unsigned *reached; /* by end: in which directions the search has come to its process */
    struct pipeline_partner partner;
};

int pipeline_show_waiting(void)
{
    return memfd_create(WAITING_MARK, MFD_CLOEXEC);
}

bool pipeline_is_waiting(pid_t head)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", head);
    DIR *folder = opendir(path);
    bool waits = false;
    for (const struct dirent *entry; folder && !waits && (entry = readdir(folder));) {
        char target[64] = "";
        waits = readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0 &&
                strstr(target, "/memfd:" WAITING_MARK) == target;
    }
    if (folder)
        closedir(folder);
    return waits;
}

static bool is_pinrun(pid_t pid)
{
    char path[PATH_MAX];
    return pid > 0 && pin_proc_program(pid, path) >= 0 && strcmp(basename(path), "pinrun") == 0;
}

/* A head can be the child of another, as in `pinrun a > >(pinrun b)`, but stays in its group. */
static bool is_agent(pid_t pid)
{
    return getpgid(pid) == pid && is_pinrun(pid) && is_pinrun(pin_proc_parent(pid));
}

/* Counted from the parent; `nancestors` if it is none. */
static size_t generation_of(const struct search *search, pid_t pid)
{
    size_t generation = 0;
    while (generation < search->nancestors && search->ancestors[generation] != pid)
        generation++;
    return generation;
}

/* The head of the other job that a process belongs to, or 0. */
static pid_t head_of(const struct search *search, pid_t process)
{
    if (is_pinrun(process) && !is_agent(process))
        return process;
    while (process > 0 && !is_agent(process))
        process = pin_proc_parent(process);
    bool encloses = generation_of(search, process) < search->nancestors;
    return process > 0 && !encloses ? pin_proc_parent(process) : 0;
}

static void find_ancestors(struct search *search)
{
    for (pid_t pid = getppid(); pid > 0 && search->nancestors < MOST_ANCESTORS;
         pid = pin_proc_parent(pid))
        search->ancestors[search->nancestors++] = pid;
    while (search->ninner < search->nancestors && !is_agent(search->ancestors[search->ninner]))
        search->ninner++;
}

static void add_open_if(struct pipe_ends *ends, pid_t pid, bool (*counts)(const struct pipe_end *))
{
    size_t first = ends->count;
    pipes_add_open(ends, pid);
    for (size_t i = first; i < ends->count; i++) {
        if (!counts(&ends->items[i]))
            ends->items[i].access = 0;
    }
}

static bool is_inherited(const struct pipe_end *end)
{
    return fcntl(end->fd, F_GETFD) == 0;
}

static bool is_input_or_output(const struct pipe_end *end)
{
    return end->fd <= STDOUT_FILENO;
}

/* A script or xargs that waits for this job holds up its own pipeline. Returns whether the job's
 * arguments name a FIFO. */
static bool add_own_ends(struct search *search)
{
    struct pipe_ends *ends = &search->ends;
    pipes_add_named(ends, getpid(), true);
    bool names_fifo = ends->count > 0;
    add_open_if(ends, getpid(), is_inherited);
    for (size_t i = 0; i < search->ninner; i++)
        add_open_if(ends, search->ancestors[i], is_input_or_output);
    search->nown = ends->count;
    return names_fifo;
}

/* An ancestor that collects the output of many jobs, as ctest does, does not join them. One that
 * was given their pipes as arguments does: a shell may have become `paste <(a) <(b)`. */
static void add_other_ends(struct search *search, bool with_names)
{
    DIR *processes = opendir("/proc");
    for (pid_t pid; (pid = pin_proc_next(processes));) {
        size_t generation = generation_of(search, pid);
        bool is_ancestor = generation < search->nancestors;
        if (pid == getpid() || (is_ancestor && generation >= search->ninner))
            continue;
        if (is_ancestor && !is_pinrun(pid)) {
            add_open_if(&search->ends, pid, pipes_is_argument);
            continue;
        }
        pipes_add_open(&search->ends, pid);
        if (with_names)
            pipes_add_named(&search->ends, pid, is_pinrun(pid));
    }
    if (processes)
        closedir(processes);
}

/* Returns whether the process is part of a job, where the search ends. */
static bool note_job(struct search *search, pid_t process)
{
    pid_t head = head_of(search, process);
    if (head > 0 && head != getpid() && (!search->partner.pid || search->partner.waits))
        search->partner = (struct pipeline_partner){head, pipeline_is_waiting(head)};
    return head > 0;
}

static void reach(struct search *search, pid_t process, unsigned direction)
{
    if (note_job(search, process))
        return;
    for (size_t i = search->nown; i < search->ends.count; i++)
        search->reached[i] |= search->ends.items[i].pid == process ? direction : UNSEEN;
}

/* From a writer to the readers, or the reverse; never from one writer to another. */
static void follow(struct search *search, size_t from, unsigned direction)
{
    const struct pipe_end *ends = search->ends.items;
    for (size_t i = 0; i < search->ends.count; i++) {
        if (!pipes_are_same(&ends[from], &ends[i]))
            continue;
        search->is_followed[i] |= i >= search->nown || i == from;
        if (i >= search->nown && (ends[i].access & ~direction) && !(search->reached[i] & direction))
            reach(search, ends[i].pid, direction);
    }
}

static void follow_all(struct search *search)
{
    for (size_t i = 0; i < search->ends.count;) {
        unsigned directions =
            search->is_followed[i] ? UNSEEN : search->ends.items[i].access & search->reached[i];
        if (directions & DOWNSTREAM)
            follow(search, i, DOWNSTREAM);
        if (directions & UPSTREAM)
            follow(search, i, UPSTREAM);
        i = directions ? 0 : i + 1;
    }
}

/* First straight up and down. Then along the other inputs of what is downstream, such as paste,
 * and the other outputs of what is upstream, such as tee. */
static void search_pipes(struct search *search)
{
    size_t count = search->ends.count;
    search->is_followed = xcalloc(count, sizeof *search->is_followed);
    search->reached = xcalloc(count, sizeof *search->reached);
    for (size_t i = 0; i < search->nown; i++)
        search->reached[i] = PIPE_EITHER;
    follow_all(search);
    for (size_t i = 0; i < count; i++)
        search->reached[i] = search->reached[i] ? PIPE_EITHER : UNSEEN;
    follow_all(search);
    free(search->is_followed);
    free(search->reached);
}

struct pipeline_partner pipeline_find_partner(void)
{
    struct search search = {0};
    find_ancestors(&search);
    bool names_fifo = add_own_ends(&search);
    unsigned access = 0;
    for (size_t i = 0; i < search.nown; i++)
        access |= search.ends.items[i].access;
    if (access) {
        add_other_ends(&search, names_fifo);
        search_pipes(&search);
    }
    free(search.ends.items);
    return search.partner;
}
