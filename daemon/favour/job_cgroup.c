#include "daemon/favour/job_cgroup.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libpin/sys/cpuset.h"
#include "libpin/sys/proc.h"

#define PREFIX "pin-"

enum { TOKEN_SIZE = 17, MAX_DEPTH = 16 };
enum { MOVE_PASSES = 4 }; /* a process that has not been moved yet can start another */

static int open_file(const char *folder, const char *file, int mode)
{
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/%s", folder, file);
    return open(path, mode | O_CLOEXEC);
}

int job_cgroup_write(const char *folder, const char *file, const char *text)
{
    int fd = open_file(folder, file, O_WRONLY);
    ssize_t written = fd < 0 ? -1 : write(fd, text, strlen(text));
    pin_close(&fd);
    return written < 0 ? -1 : 0;
}

static int write_number(const struct pin_cgroup *cgroup, const char *file, int64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    return job_cgroup_write(cgroup->folder, file, text);
}

int job_cgroup_set(const struct job_cgroup *group, const char *file, int64_t value)
{
    return write_number(&group->cgroup, file, value);
}

static FILE *open_list(const struct job_cgroup *group, const char *file)
{
    int fd = open_file(group->cgroup.folder, file, O_RDONLY);
    FILE *list = fd < 0 ? NULL : fdopen(fd, "r");
    if (!list)
        pin_close(&fd);
    return list;
}

FILE *job_cgroup_threads(const struct job_cgroup *group)
{
    return open_list(group, group->cgroup.unified ? "cgroup.threads" : "tasks");
}

struct binding {
    pid_t thread;
    hwloc_bitmap_t mask;
    struct binding *next;
};

static struct binding *note_bindings(pid_t pid)
{
    struct binding *all = NULL, *one;
    DIR *threads = pin_proc_threads(pid);
    for (pid_t thread; (thread = pin_proc_next(threads)) && (one = malloc(sizeof *one));
         all = one) {
        *one = (struct binding){thread, hwloc_bitmap_alloc(), all};
        if (one->mask)
            pin_affinity_get(thread, one->mask);
    }
    if (threads)
        closedir(threads);
    return all;
}

/* Frees them. */
static void restore_bindings(struct binding *all)
{
    hwloc_bitmap_t now = all ? hwloc_bitmap_alloc() : NULL;
    for (struct binding *one; (one = all); free(one)) {
        if (now && one->mask && pin_affinity_get(one->thread, now) == 0 &&
            hwloc_bitmap_isincluded(one->mask, now) && !hwloc_bitmap_isequal(one->mask, now))
            pin_affinity_set(one->thread, one->mask);
        hwloc_bitmap_free(one->mask);
        all = one->next;
    }
    hwloc_bitmap_free(now);
}

/* Before Linux 6.2, a thread that enters another cpuset is given all of its CPUs. */
static int move_process(const struct pin_cgroup *to, pid_t pid)
{
    struct binding *bindings = to->unified ? note_bindings(pid) : NULL;
    int result = write_number(to, "cgroup.procs", pid), error = errno;
    restore_bindings(bindings);
    errno = error;
    return result;
}

int job_cgroup_add(const struct job_cgroup *group, pid_t pid)
{
    return move_process(&group->cgroup, pid);
}

static bool is_closed(int error)
{
    return error == ENOENT || error == ENODEV || error == EBUSY || error == EOPNOTSUPP;
}

/* In version 2 a home that is gone was a session or a service, whose end would have killed the
 * process. In version 1 it has never left the hierarchy in which those are kept. */
static void send_home(const struct job_cgroup *group, pid_t pid)
{
    struct pin_cgroup home = group->home;
    while (move_process(&home, pid) < 0 && is_closed(errno)) {
        if (home.unified)
            kill(pid, SIGKILL);
        if (home.unified || !pin_cgroup_climb(&home))
            break;
    }
}

static void send_all_home(const struct job_cgroup *group)
{
    FILE *processes = open_list(group, "cgroup.procs");
    for (pid_t pid; (pid = pin_proc_next_child(processes));)
        send_home(group, pid);
    if (processes)
        fclose(processes);
}

bool job_cgroup_is_pins(const struct pin_cgroup *cgroup)
{
    const char *name = strrchr(cgroup->folder, '/') + 1;
    return strncmp(name, PREFIX, strlen(PREFIX)) == 0 &&
           strspn(name + strlen(PREFIX), "0123456789abcdef") == TOKEN_SIZE - 1;
}

static int remove_tree(const struct job_cgroup *group, int depth);

/* A rank that may write to its cgroup can have made others in it. */
static void remove_children(const struct job_cgroup *group, int depth)
{
    DIR *folder = depth < MAX_DEPTH ? opendir(group->cgroup.folder) : NULL;
    struct job_cgroup child = *group;
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
            strcmp(entry->d_name, "..") != 0 &&
            snprintf(child.cgroup.folder, PATH_MAX, "%s/%s", group->cgroup.folder, entry->d_name) <
                PATH_MAX)
            remove_tree(&child, depth + 1);
    }
    if (folder)
        closedir(folder);
}

static int remove_tree(const struct job_cgroup *group, int depth)
{
    for (int pass = 0; rmdir(group->cgroup.folder) < 0 && errno != ENOENT; pass++) {
        if (pass == MOVE_PASSES)
            return -1;
        send_all_home(group);
        if (pass == 1)
            remove_children(group, depth);
    }
    return 0;
}

int job_cgroup_remove(const struct job_cgroup *group)
{
    if (remove_tree(group, 0) == 0)
        return 0;
    job_cgroup_set_weight(group, 0);
    return -1;
}

int job_cgroup_name(struct job_cgroup *group, const struct pin_cgroup *parent,
                    const struct pin_cgroup *home)
{
    char token[TOKEN_SIZE];
    pin_random_token(token, sizeof token);
    *group = (struct job_cgroup){.cgroup = *parent, .home = *home};
    if (snprintf(group->cgroup.folder, PATH_MAX, "%s/" PREFIX "%s", parent->folder, token) <
        PATH_MAX)
        return 0;
    errno = ENAMETOOLONG;
    return -1;
}

/* Readable by all, whatever the umask: runtimes look there to learn their limits. */
int job_cgroup_make(const struct job_cgroup *group)
{
    return mkdir(group->cgroup.folder, 0755) ?: chmod(group->cgroup.folder, 0755);
}

long job_cgroup_usual_weight(bool unified)
{
    return unified ? 100 : 1024;
}

int job_cgroup_set_weight(const struct job_cgroup *group, double weight)
{
    bool unified = group->cgroup.unified;
    double value = MIN(weight * (double)job_cgroup_usual_weight(unified), unified ? 10000 : 262144);
    return job_cgroup_set(group, unified ? "cpu.weight" : "cpu.shares", MAX((int64_t)value, 2));
}

int64_t job_cgroup_usage(const struct job_cgroup *group)
{
    bool unified = group->cgroup.unified;
    struct pin_cgroup_text file =
        pin_cgroup_read(&group->cgroup, unified ? "cpu.stat" : "cpuacct.usage");
    const char *number = file.text + strcspn(file.text, "0123456789"); /* after "usage_usec" */
    return *number ? strtoll(number, NULL, 10) * (unified ? 1000 : 1) : -1;
}
