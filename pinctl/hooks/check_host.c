/* What hook check finds out about this host's files, programs and processes. */
#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libpin/sys/proc.h"
#include "pinctl/hooks/check.h"

enum { MOST_BYTES = 256 * 1024 };

/* A script may name a FIFO, a device or /proc/kmsg, which must not be opened. They have no size. */
char *check_read(const char *path)
{
    struct stat info;
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode) || info.st_size == 0)
        return NULL;
    size_t size = (size_t)MIN(info.st_size + 1, MOST_BYTES);
    char *text = malloc(size);
    if (text && pin_read_text(AT_FDCWD, path, text, size) >= 0)
        return text;
    free(text);
    return NULL;
}

void check_note_file(struct check *check, const char *path)
{
    struct stat info;
    if (stat(path, &info) == 0)
        check->changed = MAX(check->changed, info.st_ctime);
}

time_t check_start_time(pid_t pid)
{
    struct pin_proc info;
    struct timespec now, since_boot;
    if (pin_proc_read(pid, &info) < 0)
        return 0;
    clock_gettime(CLOCK_REALTIME, &now);
    clock_gettime(CLOCK_BOOTTIME, &since_boot);
    int64_t booted_ms =
        (now.tv_sec - since_boot.tv_sec) * 1000 + (now.tv_nsec - since_boot.tv_nsec) / 1000000;
    int64_t tick_ms = 1000 / sysconf(_SC_CLK_TCK);
    return (booted_ms + (info.started + 1) * tick_ms) / 1000; /* never before a file that it read */
}

time_t check_daemon_start_time(const char *name)
{
    DIR *proc = opendir("/proc");
    time_t oldest = 0;
    struct pin_proc info;
    for (pid_t pid; (pid = pin_proc_next(proc));) {
        if (pin_proc_read(pid, &info) < 0 || info.is_exiting || fnmatch(name, info.command, 0) != 0)
            continue;
        time_t started = check_start_time(pid);
        if (started && (!oldest || started < oldest))
            oldest = started;
    }
    if (proc)
        closedir(proc);
    return oldest;
}

/* Cuts the path down to the first folder or file on it that others cannot use, if there is one. */
static bool find_closed_to_users(char *path)
{
    for (char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        char next = *end;
        mode_t needed = next ? S_IXOTH : S_IXOTH | S_IROTH;
        struct stat info;
        *end = '\0';
        if (stat(path, &info) == 0 && (info.st_mode & needed) != needed)
            return true;
        *end = next;
    }
    return false;
}

static bool is_open_to_users(struct check *check, const char *path)
{
    char closed[PATH_MAX];
    snprintf(closed, sizeof closed, "%s", path);
    if (!find_closed_to_users(closed) && !(realpath(path, closed) && find_closed_to_users(closed)))
        return true;
    check_fault(check, check_format("chmod o+rx %s, or install Pin elsewhere", closed).text,
                "jobs run %s as their users, who may not use %s", path, closed);
    return false;
}

static bool has_interpreter(struct check *check, const char *path)
{
    char start[256] = "";
    pin_read_text(AT_FDCWD, path, start, sizeof start);
    *strchrnul(start, '\n') = '\0';
    if (strncmp(start, "\177ELF", 4) == 0)
        return true;
    char *name = start + strspn(start, "#! \t");
    bool has_return = strchr(start, '\r');
    name[strcspn(name, " \t")] = '\0';
    if (has_return)
        check_fault(check, check_format("sed -i 's/\\r$//' %s", path).text,
                    "%s has DOS line ends, and so cannot run", path);
    else if (strncmp(start, "#!", 2) != 0 || access(name, X_OK) < 0)
        check_fault(check, "make its first line #!/bin/sh, or name a shell that is installed",
                    "%s does not begin with the name of an interpreter that is here", path);
    else
        return true;
    return false;
}

bool check_is_executable(struct check *check, const char *path, bool by_users)
{
    struct stat info;
    if (stat(path, &info) < 0 || !S_ISREG(info.st_mode))
        check_fault(check, "install it on this host, or correct the path", "there is no file %s",
                    path);
    else if (access(path, X_OK) < 0)
        check_fault(check, check_format("chmod 755 %s", path).text, "%s is not executable", path);
    else
        return has_interpreter(check, path) && (!by_users || is_open_to_users(check, path));
    return false;
}

bool check_pinctl_runs(struct check *check, const char *path, bool by_users)
{
    if (access(path, F_OK) < 0) {
        check_fault(check, "install Pin there, or replace the hook with this installation's",
                    "a hook calls %s, which does not exist", path);
        return false;
    }
    if (!check_is_executable(check, path, by_users))
        return false;
    char *version = check_run((const char *[]){"env", "-i", path, "--version", NULL}, NULL);
    bool runs = version && strstr(version, "(Pin)");
    free(version);
    if (!runs)
        check_fault(check, "install Pin anew; it must run without LD_LIBRARY_PATH",
                    "'env -i %s --version' fails", path);
    return runs;
}

bool check_find_command(const char *name, const char *folders, char path[PATH_MAX])
{
    for (const char *at = folders; *at; at += strspn(at, ":")) {
        int length = (int)strcspn(at, ":");
        snprintf(path, PATH_MAX, "%.*s/%s", length, at, name);
        if (*at == '/' && access(path, X_OK) == 0)
            return true;
        at += length;
    }
    return false;
}

bool check_hook_finds(struct check *check, const struct hook_call *call, const char *name,
                      char path[PATH_MAX])
{
    struct check_text folders = check_format("%s:" HOOK_EXTRA_PATH, call->path);
    if (check_find_command(name, folders.text, path))
        return true;
    check_fault(check, "link it into " HOOK_EXTRA_PATH ", or set PATH in the hook",
                "the hook needs %s, which is not in its PATH (%s)", name, folders.text);
    return false;
}
