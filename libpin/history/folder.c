#include "libpin/history/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libpin/history/history.h"

#define RUNNING "running"
#define LOG ".log"

enum { SAFELY = O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, AS_FOLDER = O_PATH | O_DIRECTORY | O_CLOEXEC };

/* A full log is set aside, and the oldest go when there are too many. */
enum { LOG_BYTES = 4 << 20, MOST_BYTES = 64 << 20, MOST_LOGS = 4096 };

int pin_history_folder(char path[PATH_MAX], struct pin_error *err)
{
    const char *chosen = pin_getenv("PIN_HISTORY", NULL);
    const char *state = pin_getenv("XDG_STATE_HOME", ""), *home = pin_getenv("HOME", "");
    int length;
    if (chosen && *chosen != '/')
        return pin_fail(err, PIN_INVALID,
                        "no history is kept, as PIN_HISTORY is '%.80s'; unset it, or give the full "
                        "path of a folder",
                        chosen);
    if (chosen)
        length = snprintf(path, PATH_MAX, "%s", chosen);
    else if (*state == '/')
        length = snprintf(path, PATH_MAX, "%s/pin/history", state);
    else if (*home == '/')
        length = snprintf(path, PATH_MAX, "%s/.local/state/pin/history", home);
    else
        return pin_fail(err, PIN_INVALID,
                        "no history is kept, as there is no HOME; set that, or PIN_HISTORY");
    if (length >= PATH_MAX)
        return pin_fail(err, PIN_INVALID, "the history's path is too long; set PIN_HISTORY");
    return 0;
}

/* sudo may keep HOME, and a folder of root's in it would lock its user out. */
static bool is_another_users(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && info.st_uid != geteuid() && !(info.st_mode & 022);
}

static int make_folders(const char *path)
{
    char part[PATH_MAX], parent[PATH_MAX] = "/";
    for (const char *end = path; *end; memcpy(parent, part, sizeof part)) {
        end = strchrnul(end + 1, '/');
        snprintf(part, sizeof part, "%.*s", (int)(end - path), path);
        if (access(part, F_OK) == 0)
            continue;
        if (geteuid() == 0 && is_another_users(parent)) {
            errno = EPERM;
            return -1;
        }
        if (mkdir(part, 0700) < 0 && errno != EEXIST)
            return -1;
    }
    return 0;
}

int pin_folder_open(struct pin_folder *folder, const char *path, bool creates)
{
    *folder = (struct pin_folder){open(path, AS_FOLDER), -1};
    if (folder->top < 0 && errno == ENOENT && creates && make_folders(path) == 0)
        folder->top = open(path, AS_FOLDER);
    struct stat info;
    if (folder->top < 0 || fstat(folder->top, &info) < 0)
        return -1;
    if (info.st_uid != geteuid()) {
        errno = EPERM;
        return -1;
    }
    folder->running = openat(folder->top, RUNNING, AS_FOLDER | O_NOFOLLOW);
    if (folder->running < 0 && creates) {
        mkdirat(folder->top, RUNNING, 0700);
        folder->running = openat(folder->top, RUNNING, AS_FOLDER | O_NOFOLLOW);
    }
    return 0;
}

void pin_folder_close(struct pin_folder *folder)
{
    pin_close(&folder->top);
    pin_close(&folder->running);
}

DIR *pin_folder_list(int fd)
{
    int listed = openat(fd, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *list = listed < 0 ? NULL : fdopendir(listed);
    if (!list)
        pin_close(&listed);
    return list;
}

/* PIN_HISTORY may name a folder that has other logs too. */
bool pin_folder_is_log(const char *name)
{
    size_t length = strlen(name);
    return strncmp(name, "ended-", strlen("ended-")) == 0 &&
           strcmp(name + length - strlen(LOG), LOG) == 0;
}

static int open_plain(int fd, const char *name, int mode, size_t *size)
{
    struct stat info;
    int file = openat(fd, name, mode | SAFELY, 0600);
    if (file < 0)
        return -1;
    if (fstat(file, &info) < 0 || !S_ISREG(info.st_mode) || info.st_uid != geteuid()) {
        close(file);
        errno = EPERM;
        return -1;
    }
    *size = (size_t)info.st_size;
    return file;
}

int pin_folder_open_file(int fd, const char *name, size_t *size)
{
    return open_plain(fd, name, O_RDONLY, size);
}

/* Closes the file, which is when NFS tells of a full quota. */
static int write_and_close(int file, struct pin_line line)
{
    errno = ENOSPC; /* for a short write */
    if (write(file, line.text, line.length) == (ssize_t)line.length &&
        (!line.is_durable || fdatasync(file) == 0))
        return close(file);
    pin_close(&file);
    return -1;
}

/* In place, so that it needs no room once the file has its first block. */
int pin_folder_update(const struct pin_folder *folder, const char *key, struct pin_line line)
{
    size_t size;
    int file = open_plain(folder->running, key, O_WRONLY | O_CREAT, &size);
    if (file < 0)
        return -1;
    if (write_and_close(file, line) == 0)
        return 0;
    int problem = errno;
    if (size == 0)
        unlinkat(folder->running, key, 0);
    errno = problem;
    return -1;
}

struct log {
    char name[NAME_MAX + 1];
    struct timespec changed;
};

static bool is_before(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec < b.tv_sec : a.tv_nsec < b.tv_nsec;
}

/* Returns whether the logs pass a limit. */
static bool find_oldest(int top, struct log *oldest)
{
    int64_t bytes = 0, count = 0;
    DIR *list = pin_folder_list(top);
    if (!list)
        return false;
    for (const struct dirent *entry; (entry = readdir(list));) {
        struct stat info;
        if (!pin_folder_is_log(entry->d_name) ||
            fstatat(top, entry->d_name, &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        bytes += info.st_size;
        if (count++ == 0 || is_before(info.st_mtim, oldest->changed)) {
            snprintf(oldest->name, sizeof oldest->name, "%s", entry->d_name);
            oldest->changed = info.st_mtim;
        }
    }
    closedir(list);
    return count > MOST_LOGS || (count > 1 && bytes > MOST_BYTES);
}

static void remove_oldest(int top)
{
    struct log oldest;
    while (find_oldest(top, &oldest) && unlinkat(top, oldest.name, 0) == 0)
        continue;
}

static struct log log_named(const char *host, const char *token)
{
    struct log log;
    snprintf(log.name, sizeof log.name, "ended-%s%s%s" LOG, host, *token ? "." : "", token);
    for (char *slash; (slash = strchr(log.name, '/'));)
        *slash = '_';
    return log;
}

/* Two heads that do this at once only leave a small file. */
static void set_aside(int top, const char *host)
{
    char token[13];
    pin_random_token(token, sizeof token);
    renameat(top, log_named(host, "").name, top, log_named(host, token).name);
}

static int append(int top, const char *host, struct pin_line line)
{
    enum { PRUNE_BYTES = 64 << 10 }; /* many hosts' logs add up long before one is full */
    size_t size;
    int file = open_plain(top, log_named(host, "").name, O_RDWR | O_CREAT | O_APPEND, &size);
    if (file < 0)
        return -1;
    char last = '\n';
    if (size > 0 && pread(file, &last, 1, (off_t)size - 1) == 1 && last != '\n' &&
        write(file, "\n", 1) != 1) { /* or a torn record would take this one along */
        pin_close(&file);
        return -1;
    }
    if (write_and_close(file, line) < 0)
        return -1;
    if (size + line.length > LOG_BYTES)
        set_aside(top, host);
    if (size == 0 || size / PRUNE_BYTES != (size + line.length) / PRUNE_BYTES)
        remove_oldest(top);
    return 0;
}

int pin_folder_conclude(const struct pin_folder *folder, const char *key, const char *host,
                        struct pin_line line)
{
    if (append(folder->top, host, line) < 0)
        return pin_folder_update(folder, key, line);
    unlinkat(folder->running, key, 0);
    return 0;
}
