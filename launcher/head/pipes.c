#include "launcher/head/pipes.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "libpin/sys/proc.h"

enum { ARGUMENTS_SIZE = 8192 };

bool pipes_are_same(const struct pipe_end *one, const struct pipe_end *other)
{
    return one->inode == other->inode && one->device == other->device;
}

/* It does not ask a file server, which may hang. */
static bool identify(struct pipe_end *end, int folder, const char *name)
{
    struct statx info;
    if (statx(folder, name, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &info) < 0 ||
        !S_ISFIFO(info.stx_mode))
        return false;
    end->device = makedev(info.stx_dev_major, info.stx_dev_minor);
    end->inode = info.stx_ino;
    return true;
}

static void add(struct pipe_ends *ends, struct pipe_end end)
{
    ends->items = xgrow(ends->items, ends->count, sizeof *ends->items);
    ends->items[ends->count++] = end;
}

/* The mode of a link in /proc/PID/fd says how the file was opened. */
static unsigned access_of(int folder, const char *name)
{
    struct stat link;
    if (fstatat(folder, name, &link, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    return (link.st_mode & S_IRUSR ? PIPE_READS : 0U) | (link.st_mode & S_IWUSR ? PIPE_WRITES : 0U);
}

static void disable_two_way_pipes(struct pipe_end *first, const struct pipe_end *end)
{
    for (struct pipe_end *one = first; one < end; one++) {
        unsigned access = 0;
        for (const struct pipe_end *other = first; other < end; other++)
            access |= pipes_are_same(one, other) ? other->access : 0;
        for (struct pipe_end *other = first; other < end && access == PIPE_EITHER; other++)
            other->access = pipes_are_same(one, other) ? 0 : other->access;
    }
}

void pipes_add_open(struct pipe_ends *ends, pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/fd", pid);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    size_t first = ends->count;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct pipe_end end = {.pid = pid, .fd = (int)strtol(entry->d_name, NULL, 10)};
        if (!identify(&end, dirfd(folder), entry->d_name))
            continue;
        end.access = access_of(dirfd(folder), entry->d_name);
        add(ends, end);
    }
    closedir(folder);
    if (ends->count > first)
        disable_two_way_pipes(ends->items + first, ends->items + ends->count);
}

/* One a line. */
static char *read_arguments(char text[ARGUMENTS_SIZE], pid_t pid)
{
    ssize_t length = pin_read_textf(text, ARGUMENTS_SIZE, "/proc/%d/cmdline", pid);
    for (ssize_t i = 0; i < length; i++)
        text[i] = (char)(text[i] ?: '\n');
    text[MAX(length, 0)] = '\0';
    return text;
}

static void add_if_fifo(struct pipe_ends *ends, pid_t pid, const char *name)
{
    /* Names such as /dev/stdin would lead to the files of the process that looks. */
    if (!*name || strstr(name, "/fd/") || strncmp(name, "/dev/std", strlen("/dev/std")) == 0)
        return;
    char *path = xformat("/proc/%d/%s/%s", pid, *name == '/' ? "root" : "cwd", name);
    struct pipe_end end = {.pid = pid, .fd = -1, .access = PIPE_EITHER};
    if (identify(&end, AT_FDCWD, path))
        add(ends, end);
    free(path);
}

void pipes_add_named(struct pipe_ends *ends, pid_t pid, bool has_scripts)
{
    const char *const separators[] = {"\n", has_scripts ? "\n= \t<>|&;()'\"" : "\n="};
    char text[ARGUMENTS_SIZE];
    for (size_t i = 0; i < PIN_COUNT(separators); i++) {
        for (char *rest = read_arguments(text, pid); rest;)
            add_if_fifo(ends, pid, strsep(&rest, separators[i]));
    }
}

bool pipes_is_argument(const struct pipe_end *end)
{
    char text[ARGUMENTS_SIZE], name[24];
    snprintf(name, sizeof name, "/fd/%d\n", end->fd);
    return strstr(read_arguments(text, end->pid), name) != NULL;
}
