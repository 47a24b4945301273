#include "launcher/util/proctree.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/util/alloc.h"
#include "launcher/util/conmon.h"
#include "libpin/sys/proc.h"

static struct {
    pid_t *pids;
    size_t count;
} helpers;

static size_t find_pid(const pid_t pids[], size_t count, pid_t wanted)
{
    size_t at = 0;
    while (at < count && pids[at] != wanted)
        at++;
    return at;
}

void proctree_add_helper(pid_t child)
{
    if (child <= 0)
        return;
    helpers.pids = xgrow(helpers.pids, helpers.count, sizeof *helpers.pids);
    helpers.pids[helpers.count++] = child;
}

void proctree_drop_helper(pid_t child)
{
    size_t at = find_pid(helpers.pids, helpers.count, child);
    if (at < helpers.count)
        helpers.pids[at] = helpers.pids[--helpers.count];
}

pid_t *proctree_children(void)
{
    FILE *file = pin_proc_children(getpid(), getpid());
    pid_t *children = NULL;
    size_t count = 0;
    for (pid_t child; (child = pin_proc_next_child(file));) {
        if (find_pid(helpers.pids, helpers.count, child) < helpers.count)
            continue;
        children = xgrow(children, count, sizeof *children);
        children[count++] = child;
    }
    if (file)
        fclose(file);
    return xgrow(children, count, sizeof *children);
}

void proctree_end_child(pid_t *child)
{
    if (*child > 0 && waitpid(*child, NULL, WNOHANG) == 0 && kill(*child, SIGKILL) == 0)
        waitpid(*child, NULL, 0);
    *child = 0;
}

bool proctree_is_stopped(pid_t pid)
{
    struct pin_proc info;
    return pin_proc_read(pid, &info) == 0 && info.state == 'T';
}

bool proctree_is_pinrun(pid_t pid)
{
    char path[32];
    struct stat its, own;
    snprintf(path, sizeof path, "/proc/%d/exe", pid);
    return stat(path, &its) == 0 && stat("/proc/self/exe", &own) == 0 && its.st_dev == own.st_dev &&
           its.st_ino == own.st_ino;
}

static void look_for_reader(void *found, pid_t process, pid_t thread)
{
    char call[32], reading[32];
    int length = snprintf(reading, sizeof reading, "%d 0x0 ", SYS_read);
    *(bool *)found |=
        pin_read_textf(call, sizeof call, "/proc/%d/task/%d/syscall", process, thread) > 0 &&
        strncmp(call, reading, (size_t)length) == 0;
}

bool proctree_waits_for_input(pid_t pid)
{
    bool found = false;
    pin_proc_walk(pid, look_for_reader, &found);
    return found;
}

struct strings proctree_environment(pid_t pid)
{
    char path[32], *entry = NULL;
    snprintf(path, sizeof path, "/proc/%d/environ", pid);
    FILE *file = fopen(path, "re");
    struct strings env = {0};
    for (size_t size = 0; file && getdelim(&entry, &size, '\0', file) > 0;)
        strings_add(&env, entry);
    free(entry);
    if (file)
        fclose(file);
    return env;
}

/* For a process that has left its rank's group, or outlived the rank. SIZE_MAX if it has none. */
static size_t rank_in_environment(pid_t pid, const char *job)
{
    struct strings env = proctree_environment(pid);
    const char *its_job = env_get(&env, "PIN_JOB"), *rank = env_get(&env, "PIN_LOCAL_RANK");
    size_t found = its_job && rank && !strcmp(its_job, job) ? strtoul(rank, NULL, 10) : SIZE_MAX;
    strings_clear(&env);
    return found;
}

bool proctree_is_of_job(pid_t pid, const char *job)
{
    return rank_in_environment(pid, job) != SIZE_MAX;
}

struct orphan *proctree_orphans(const pid_t pids[], size_t nranks, const char *job)
{
    pid_t *children = proctree_children();
    struct orphan *orphans = NULL;
    size_t count = 0;
    for (const pid_t *child = children; *child; child++) {
        if (find_pid(pids, nranks, *child) < nranks)
            continue;
        size_t rank = find_pid(pids, nranks, getpgid(*child));
        pid_t witness = conmon_container(*child) ?: *child;
        if (rank == nranks && (rank = rank_in_environment(witness, job)) >= nranks)
            continue;
        orphans = xgrow(orphans, count, sizeof *orphans);
        orphans[count++] = (struct orphan){*child, rank};
    }
    free(children);
    return xgrow(orphans, count, sizeof *orphans);
}
