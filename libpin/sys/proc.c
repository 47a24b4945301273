#include "libpin/sys/proc.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The fields of a stat file, numbered as in proc(5). */
enum {
    FIELD_PARENT = 4,
    FIELD_SESSION = 6,
    FIELD_FLAGS = 9,
    FIELD_FAULTS = 10,
    FIELD_MAJOR_FAULTS = 12,
    FIELD_USER_TIME = 14,
    FIELD_SYSTEM_TIME = 15,
    FIELD_CHILDREN_USER_TIME = 16,
    FIELD_CHILDREN_SYSTEM_TIME = 17,
    FIELD_THREADS = 20,
    FIELD_STARTED = 22,
    FIELD_CPU = 39
};
enum { PF_EXITING = 0x4, PF_KTHREAD = 0x00200000 };

/* Through the task folder, since /proc/PID/stat adds up all of a process's threads. */
static ssize_t read_thread_file(pid_t thread, const char *name, char *text, size_t size)
{
    return pin_read_textf(text, size, "/proc/%d/task/%d/%s", thread, thread, name);
}

int pin_proc_parse(char *text, struct pin_proc *proc)
{
    char *open = strchr(text, '('), *close = strrchr(text, ')');
    if (!open || !close || strlen(close) < sizeof ") S")
        return -1;
    long fields[FIELD_CPU + 1];
    char *at = close + sizeof ") S";
    for (int i = FIELD_PARENT; i <= FIELD_CPU; i++)
        fields[i] = (long)strtoul(at, &at, 10);
    *proc = (struct pin_proc){.state = close[2],
                              .parent = (pid_t)fields[FIELD_PARENT],
                              .session = (pid_t)fields[FIELD_SESSION],
                              .started = fields[FIELD_STARTED],
                              .ticks = fields[FIELD_USER_TIME] + fields[FIELD_SYSTEM_TIME],
                              .is_exiting = fields[FIELD_FLAGS] & PF_EXITING,
                              .kernel = fields[FIELD_FLAGS] & PF_KTHREAD,
                              .nthreads = fields[FIELD_THREADS],
                              .cpu = (int)fields[FIELD_CPU],
                              .system_ticks = fields[FIELD_SYSTEM_TIME],
                              .faults = fields[FIELD_FAULTS],
                              .major_faults = fields[FIELD_MAJOR_FAULTS]};
    proc->children_ticks = fields[FIELD_CHILDREN_USER_TIME] + fields[FIELD_CHILDREN_SYSTEM_TIME];
    snprintf(proc->command, sizeof proc->command, "%.*s", (int)(close - open - 1), open + 1);
    pin_make_printable(proc->command);
    return 0;
}

int pin_proc_read(pid_t thread, struct pin_proc *proc)
{
    char text[1024];
    read_thread_file(thread, "stat", text, sizeof text);
    return pin_proc_parse(text, proc);
}

pid_t pin_proc_parent(pid_t pid)
{
    struct pin_proc proc;
    return pin_proc_read(pid, &proc) < 0 ? 0 : proc.parent;
}

uid_t pin_proc_owner(pid_t pid)
{
    char path[32];
    struct stat info;
    snprintf(path, sizeof path, "/proc/%d", pid);
    return stat(path, &info) == 0 ? info.st_uid : (uid_t)-1;
}

bool pin_proc_is_wholly(pid_t pid, uid_t uid)
{
    char status[1024], users[64];
    read_thread_file(pid, "status", status, sizeof status);
    snprintf(users, sizeof users, "\nUid:\t%u\t%u\t%u\t", uid, uid, uid);
    return strstr(status, users) != NULL;
}

int pin_proc_program(pid_t pid, char path[PATH_MAX])
{
    static const char deleted[] = " (deleted)";
    char link[32] = "/proc/self/exe";
    if (pid)
        snprintf(link, sizeof link, "/proc/%d/exe", pid);
    ssize_t length = readlink(link, path, PATH_MAX - 1);
    if (length < 0)
        return -1;
    path[length] = '\0';
    char *end = path + MAX(length - (ssize_t)strlen(deleted), 0);
    if (strcmp(end, deleted) == 0)
        *end = '\0';
    return 0;
}

pid_t pin_proc_next(DIR *folder)
{
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        long id = strtol(entry->d_name, NULL, 10);
        if (id > 0)
            return (pid_t)id;
    }
    return 0;
}

DIR *pin_proc_threads(pid_t pid)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/task", pid);
    return opendir(path);
}

int pin_proc_reopen(int fd, int mode)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, mode | O_NONBLOCK | O_CLOEXEC);
}

int pin_proc_close_from(int first)
{
    DIR *all = opendir("/proc/self/fd");
    for (int fd; (fd = pin_proc_next(all));) {
        if (fd >= first && fd != dirfd(all))
            close(fd);
    }
    return all ? closedir(all) : -1;
}

static struct pin_clocks parse_clocks(char *text)
{
    int64_t running = strtoll(text, &text, 10);
    return (struct pin_clocks){running, strtoll(text, NULL, 10)};
}

struct pin_clocks pin_proc_clocks(pid_t thread)
{
    char text[96];
    read_thread_file(thread, "schedstat", text, sizeof text);
    return parse_clocks(text);
}

static char *read_in(DIR *threads, pid_t thread, const char *name, char *text, size_t size)
{
    char path[32];
    snprintf(path, sizeof path, "%d/%s", thread, name);
    pin_read_text(dirfd(threads), path, text, size);
    return text;
}

struct pin_clocks pin_proc_clocks_in(DIR *threads, pid_t thread)
{
    char text[96];
    return parse_clocks(read_in(threads, thread, "schedstat", text, sizeof text));
}

bool pin_proc_runs_in(DIR *threads, pid_t thread)
{
    char text[96]; /* the command is all that comes before the state */
    const char *end = strrchr(read_in(threads, thread, "stat", text, sizeof text), ')');
    return end && strncmp(end, ") R", 3) == 0;
}

int64_t pin_proc_runnable(pid_t thread)
{
    struct pin_clocks clocks = pin_proc_clocks(thread);
    return clocks.running + clocks.waiting;
}

FILE *pin_proc_children(pid_t process, pid_t thread)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%d/children", process, thread);
    return fopen(path, "re");
}

pid_t pin_proc_next_child(FILE *children)
{
    char word[16];
    return children && fscanf(children, "%15s", word) == 1 ? (pid_t)strtol(word, NULL, 10) : 0;
}

static void walk(pid_t pid, void (*visit)(void *, pid_t, pid_t), void *context, int depth)
{
    enum { MAX_DEPTH = 16 };
    DIR *threads = pin_proc_threads(pid);
    for (pid_t thread; (thread = pin_proc_next(threads));) {
        /* The first is read before the visit, which may end the thread. */
        FILE *children = depth < MAX_DEPTH ? pin_proc_children(pid, thread) : NULL;
        pid_t child = pin_proc_next_child(children);
        visit(context, pid, thread);
        for (; child; child = pin_proc_next_child(children))
            walk(child, visit, context, depth + 1);
        if (children)
            fclose(children);
    }
    if (threads)
        closedir(threads);
}

void pin_proc_walk(pid_t pid, void (*visit)(void *, pid_t, pid_t), void *context)
{
    walk(pid, visit, context, 0);
}
