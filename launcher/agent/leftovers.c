#include "launcher/agent/leftovers.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/util/conmon.h"
#include "launcher/util/proctree.h"
#include "libpin/sys/proc.h"

enum { MOST_NAMED = 8 };

static void add_if_alive(void *context, pid_t process, pid_t thread)
{
    struct leftovers *found = context;
    struct pin_proc info;
    bool is_listed = found->count > 0 && found->pids[found->count - 1] == process;
    if (is_listed || pin_proc_read(thread, &info) < 0 || info.state == 'Z' ||
        (thread != process && pin_proc_read(process, &info) == 0 && info.state != 'Z'))
        return;
    found->pids = xgrow(found->pids, found->count, sizeof *found->pids);
    found->pids[found->count++] = process;
}

struct leftovers leftovers_find(const pid_t ranks[], size_t nranks, const struct tree *tree)
{
    struct leftovers found = {0};
    if (waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) < 0)
        return found;
    pid_t *children = proctree_children();
    for (const pid_t *child = children; *child; child++) {
        bool is_known = (tree && tree_has_process(tree, *child)) || conmon_is_pause(*child);
        bool is_monitor = conmon_is(*child); /* of a container that a rank waits for */
        for (size_t i = 0; !is_known && i < nranks; i++)
            is_known = ranks[i] == *child || (ranks[i] && is_monitor);
        if (!is_known)
            pin_proc_walk(*child, add_if_alive, &found);
    }
    free(children);
    return found;
}

static bool may_write(pid_t pid, const struct streams *streams)
{
    char path[32], target[64];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *descriptors = opendir(path);
    if (!descriptors)
        return errno == EACCES;
    bool found = false;
    for (const struct dirent *entry; !found && (entry = readdir(descriptors));) {
        ssize_t length = readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target - 1);
        target[MAX(length, 0)] = '\0';
        found = streams_read_from(streams, target);
    }
    closedir(descriptors);
    return found;
}

void leftovers_keep_writers(struct leftovers *leftovers, const struct streams *streams,
                            const struct rank_terminal *terminal)
{
    size_t kept = 0;
    for (size_t i = 0; i < leftovers->count; i++) {
        if (may_write(leftovers->pids[i], streams) ||
            rank_terminal_has_writer(terminal, leftovers->pids[i]))
            leftovers->pids[kept++] = leftovers->pids[i];
    }
    leftovers->count = kept;
}

char *leftovers_name(const struct leftovers *leftovers)
{
    if (leftovers->count == 0)
        return NULL;
    char *names = NULL;
    size_t length;
    FILE *text = must(open_memstream(&names, &length));
    for (size_t i = 0; i < MIN(leftovers->count, MOST_NAMED); i++) {
        struct pin_proc info = {.command = "?"};
        pin_proc_read(leftovers->pids[i], &info);
        fprintf(text, "%s%s (pid %d)", i ? ", " : "", info.command, leftovers->pids[i]);
    }
    if (leftovers->count > MOST_NAMED)
        fprintf(text, " and %zu more", leftovers->count - MOST_NAMED);
    return must(fclose(text) == 0 ? names : NULL);
}

struct unbinding {
    hwloc_const_bitmap_t claimed, allowed;
    hwloc_bitmap_t mask;
};

static void unbind_thread(void *context, pid_t process, pid_t thread)
{
    (void)process;
    const struct unbinding *unbinding = context;
    if (pin_affinity_get(thread, unbinding->mask) == 0 &&
        hwloc_bitmap_isincluded(unbinding->mask, unbinding->claimed))
        pin_affinity_set(thread, unbinding->allowed);
}

/* Each is walked anew, for what it has started since it was found. */
void leftovers_unbind(const struct leftovers *leftovers, hwloc_const_bitmap_t claimed,
                      hwloc_const_bitmap_t allowed)
{
    struct unbinding unbinding = {claimed, allowed, must(hwloc_bitmap_alloc())};
    for (size_t i = 0; i < leftovers->count; i++)
        pin_proc_walk(leftovers->pids[i], unbind_thread, &unbinding);
    hwloc_bitmap_free(unbinding.mask);
}
