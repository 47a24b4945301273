#include "daemon/host/cgroup.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A cgroup that hands out a controller may hold no process itself, so those move here. */
#define LEAF "pind.leaf"

enum { REMOVE_ATTEMPTS = 100, REMOVE_PAUSE_MICROSECONDS = 2000 };

struct path {
    char text[64];
};

static struct path job_path(const char *key, const char *file)
{
    struct path path;
    snprintf(path.text, sizeof path.text, "job-%s/%s", key, file);
    return path;
}

static int write_text(int dir, const char *file, const char *text)
{
    int fd = openat(dir, file, O_WRONLY | O_CLOEXEC);
    ssize_t written = fd < 0 ? -1 : write(fd, text, strlen(text));
    pin_close(&fd);
    return written < 0 ? -1 : 0;
}

static int move_process(int dir, const char *procs, pid_t pid)
{
    char number[16];
    snprintf(number, sizeof number, "%d", pid);
    return write_text(dir, procs, number);
}

static void find_own(char path[PATH_MAX])
{
    char lines[PATH_MAX] = "\n";
    pin_read_text(AT_FDCWD, "/proc/self/cgroup", lines + 1, sizeof lines - 1);
    const char *own = strstr(lines, "\n0::");
    own = own ? own + strlen("\n0::") : "";
    snprintf(path, PATH_MAX, "/sys/fs/cgroup%.*s", (int)strcspn(own, "\n"), own);
    if (strcmp(basename(path), LEAF) == 0)
        *strrchr(path, '/') = '\0';
}

/* From the text of cgroup.procs; 0 at its end, where a number may have been cut short. */
static pid_t next_pid(char **at)
{
    pid_t pid = (pid_t)strtol(*at, at, 10);
    return **at == '\n' ? pid : 0;
}

static int enable_cpuset(int dir, const char *path, bool named, struct pin_error *err)
{
    char text[4096], *at = text;
    /* The root cgroup has no type, and must not be used. */
    bool is_root = faccessat(dir, "cgroup.type", F_OK, 0) < 0;
    pin_read_text(dir, "cgroup.controllers", text, sizeof text);
    if (is_root || !strstr(text, "cpuset"))
        return pin_fail(err, PIN_INVALID, "%s is no delegated cgroup v2 with the cpuset controller",
                        path);
    pin_read_text(dir, "cgroup.procs", text, sizeof text);
    bool has_others = *text && (next_pid(&at) != getpid() || at[1]);
    if (!named && has_others)
        return pin_fail(err, PIN_INVALID, "%s holds other processes too", path);
    mkdirat(dir, LEAF, 0755);
    at = text;
    for (pid_t pid; (pid = next_pid(&at)) > 0;)
        move_process(dir, LEAF "/cgroup.procs", pid);
    if (write_text(dir, "cgroup.subtree_control", "+cpuset") < 0)
        return pin_fail_errno(err, "cannot use the cpuset controller in %s", path);
    return 0;
}

int cgroup_open(const char *path, struct pin_error *err)
{
    char own[PATH_MAX];
    find_own(own);
    const char *used = path ? path : own;
    int dir = open(used, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (dir < 0)
        return pin_fail_errno(err, "cannot open %s", used);
    if (enable_cpuset(dir, used, path != NULL, err) < 0)
        pin_close(&dir);
    return dir;
}

int cgroup_resize(int subtree, const char *key, hwloc_const_bitmap_t cpus)
{
    char *list;
    if (hwloc_bitmap_list_asprintf(&list, cpus) < 0)
        return -1;
    int result = write_text(subtree, job_path(key, "cpuset.cpus").text, list);
    free(list);
    return result;
}

int cgroup_enter(int subtree, const char *key, hwloc_const_bitmap_t cpus, pid_t pid,
                 struct pin_error *err)
{
    /* Readable by all, whatever the umask: runtimes look there to learn their CPUs. */
    struct path folder = job_path(key, "");
    if ((mkdirat(subtree, folder.text, 0755) < 0 && errno != EEXIST) ||
        fchmodat(subtree, folder.text, 0755, 0) < 0 || cgroup_resize(subtree, key, cpus) < 0 ||
        move_process(subtree, job_path(key, "cgroup.procs").text, pid) < 0)
        return pin_fail_errno(err, "cannot move process %d into its job's cgroup", pid);
    return 0;
}

bool cgroup_holds(const char *key, pid_t pid)
{
    char lines[8192], end[sizeof(struct path)];
    pin_read_textf(lines, sizeof lines, "/proc/%d/cgroup", pid);
    snprintf(end, sizeof end, "/job-%s\n", key);
    return strstr(lines, end) != NULL;
}

static void kill_members(int subtree, const char *key)
{
    if (write_text(subtree, job_path(key, "cgroup.kill").text, "1") == 0)
        return;
    char text[4096], *at = text; /* before Linux 5.14; the caller comes back for the rest */
    pin_read_text(subtree, job_path(key, "cgroup.procs").text, text, sizeof text);
    for (pid_t pid; (pid = next_pid(&at)) > 0;)
        kill(pid, SIGKILL);
}

void cgroup_remove(int subtree, const char *key)
{
    for (int i = 0; i < REMOVE_ATTEMPTS &&
                    unlinkat(subtree, job_path(key, "").text, AT_REMOVEDIR) < 0 && errno == EBUSY;
         i++) {
        kill_members(subtree, key);
        usleep(REMOVE_PAUSE_MICROSECONDS);
    }
}

void cgroup_tidy(int subtree)
{
    struct dirent **entries;
    int count = scandirat(subtree, ".", &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        if (strncmp(entries[i]->d_name, "job-", strlen("job-")) == 0)
            unlinkat(subtree, entries[i]->d_name, AT_REMOVEDIR);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

static const char *past(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

/* As /torque/14.n1, /pbs_jobs.service/jobid/14, /pbspro.slice/pbspro-14\x5b3\x5d.n1.slice or
 * /slurm/uid_1000/job_14/step_0. From 26.05, Slurm names its cgroups by an id that the job's number
 * does not tell. */
bool cgroup_is_batch_systems(pid_t pid, const char *job)
{
    char lines[8192];
    pin_read_textf(lines, sizeof lines, "/proc/%d/cgroup", pid);
    size_t number = strcspn(job, ".[");
    for (const char *at = lines; (at = strchr(at, '/'));) {
        at = past(at, "/job_") ?: past(at, "/pbspro-") ?: at + 1;
        if (strncmp(at, job, number) == 0 && strcspn(at, ".[\\/\n") == number)
            return true;
    }
    return strstr(lines, "slurmstepd.scope/") != NULL;
}
