#include "pinctl/jobs/live.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "libpin/sys/proc.h"
#include "libpin/sys/user.h"
#include "pinctl/display/table.h"

#ifndef SYS_pidfd_send_signal
#define SYS_pidfd_send_signal 424
#endif

/* Root then needs no CAP_SYS_PTRACE, which containers lack. NULL ends that. */
static void act_as_owner(const struct live_job *job)
{
    if (geteuid() != 0)
        return;
    setfsgid(job ? job->gid : getegid());
    setfsuid(job ? job->uid : 0);
}

/* Else a process could make root open any file that it can name. `path` is an O_PATH descriptor. */
static bool may_open(const struct live_job *job, int path)
{
    struct stat info;
    return fstat(path, &info) == 0 && S_ISREG(info.st_mode) &&
           (info.st_uid == job->uid || job->uid == geteuid());
}

/* The lock alone can outlast its process, or pass to a program that is set-user-ID. */
static bool has_head(const struct live_job *job)
{
    struct stat process, control;
    return pin_control_head(job->control) == job->pid &&
           fstatat(job->process, "task", &process, 0) == 0 && process.st_uid == job->uid &&
           fstat(job->control, &control) == 0 && control.st_uid == job->uid;
}

static bool is_control_file(int folder, const char *link)
{
    static const char wanted[] = "/memfd:" PIN_CONTROL_NAME " (deleted)";
    char target[sizeof wanted];
    return readlinkat(folder, link, target, sizeof target) == sizeof wanted - 1 &&
           memcmp(target, wanted, sizeof wanted - 1) == 0;
}

/* The process may have put another file in its place meanwhile. Only memory has seals. */
static void open_control_file(struct live_job *job, int folder, const char *link)
{
    int path = openat(folder, link, O_PATH | O_CLOEXEC);
    if (may_open(job, path))
        job->control = pin_proc_reopen(path, O_RDWR | O_APPEND);
    if (fcntl(job->control, F_GET_SEALS) < 0 || !has_head(job))
        pin_close(&job->control);
    pin_close(&path);
}

static void find_control_file(struct live_job *job)
{
    int folder = openat(job->process, "fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *links = folder < 0 ? NULL : fdopendir(folder);
    if (!links) {
        pin_close(&folder);
        return;
    }
    for (const struct dirent *link; job->control < 0 && (link = readdir(links));) {
        if (is_control_file(folder, link->d_name))
            open_control_file(job, folder, link->d_name);
    }
    closedir(links);
}

static void copy_name(char name[PIN_NAME_SIZE], json_object *line, const char *key)
{
    snprintf(name, PIN_NAME_SIZE, "%s", pin_get_text(line, key, NULL));
    pin_make_printable(name);
}

static bool read_description(struct live_job *job)
{
    json_object *line = pin_control_read(job->control, &job->offset);
    bool is_known = pin_get_int(line, "version", INT32_MAX, NULL) == PIN_CONTROL_VERSION;
    copy_name(job->id, line, "id");
    copy_name(job->name, line, "name");
    json_object_put(line);
    return is_known;
}

/* False if the process is not a head that the caller may touch. */
static bool open_job(struct live_job *job, int proc, pid_t pid)
{
    char name[16];
    struct stat folder;
    struct pin_proc info;
    snprintf(name, sizeof name, "%d", pid);
    if (fstatat(proc, name, &folder, 0) < 0 || (geteuid() != 0 && geteuid() != folder.st_uid))
        return false;
    *job = (struct live_job){.uid = folder.st_uid,
                             .gid = folder.st_gid,
                             .pid = pid,
                             .status = -1,
                             .process = openat(proc, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                             .control = -1};
    act_as_owner(job);
    find_control_file(job);
    act_as_owner(NULL);
    if (job->control >= 0 && read_description(job) && pin_proc_read(pid, &info) == 0) {
        job->started = info.started;
        return true;
    }
    live_job_close(job);
    return false;
}

/* No name can take the place of another job's id. */
enum match { MATCH_NONE, MATCH_NAME, MATCH_ID };

static enum match match(const struct live_job *job, const char *word)
{
    const char *dot = strrchr(job->id, '.');
    if (strcmp(job->id, word) == 0)
        return MATCH_ID;
    bool is_number = dot && strcmp(dot + 1, word) == 0;
    return is_number || (*word && strcmp(job->name, word) == 0) ? MATCH_NAME : MATCH_NONE;
}

struct matches {
    enum match kind;
    size_t count;
    struct live_job first;
    char ids[TABLE_CELL_SIZE];
};

/* Takes over the job. */
static void consider(struct matches *matches, struct live_job *job, const char *word)
{
    enum { MOST_NAMED = 3 };
    enum match kind = match(job, word);
    if (kind > matches->kind) {
        live_job_close(&matches->first);
        *matches = (struct matches){.kind = kind, .first = *job};
        job->process = job->control = -1;
    }
    if (kind != MATCH_NONE && kind == matches->kind && matches->count++ < MOST_NAMED)
        table_list(matches->ids, job->uid == geteuid() ? "%s" : "%s of %s", job->id,
                   pin_user_name(job->uid).text);
    live_job_close(job);
}

static int fill_list(struct live_list *list, DIR *proc)
{
    struct live_job job;
    list->count = 0;
    for (pid_t pid; (pid = pin_proc_next(proc));) {
        if (!open_job(&job, dirfd(proc), pid))
            continue;
        live_job_close(&job);
        struct live_job *jobs = pin_with_room(list->jobs, list->count, sizeof *jobs);
        if (!jobs)
            return -1;
        list->jobs = jobs;
        jobs[list->count++] = job;
    }
    list->is_filled = true;
    return 0;
}

/* An id has its head's pid, which spares the search. */
static bool open_by_id(struct live_job *job, int proc, const char *word)
{
    const char *dot = strrchr(word, '.');
    if (!dot || !open_job(job, proc, (pid_t)(strtoll(dot + 1, NULL, 10) % PIN_JOB_ID_PIDS)))
        return false;
    if (match(job, word) != MATCH_ID)
        live_job_close(job);
    return job->control >= 0;
}

int live_job_find(struct live_job *job, struct live_list *list, const char *word,
                  struct pin_error *err)
{
    struct matches matches = {.first = LIVE_JOB_NONE};
    DIR *proc = opendir("/proc");
    if (!proc)
        return pin_fail_errno(err, "cannot list /proc");
    if (open_by_id(job, dirfd(proc), word)) {
        consider(&matches, job, word);
    } else if (!list->is_filled && fill_list(list, proc) < 0) {
        closedir(proc);
        return pin_fail_memory(err);
    }
    for (size_t i = 0; matches.kind != MATCH_ID && i < list->count; i++) {
        const struct live_job *listed = &list->jobs[i];
        if (match(listed, word) != MATCH_NONE && open_job(job, dirfd(proc), listed->pid))
            consider(&matches, job, word);
    }
    closedir(proc);
    *job = matches.first;
    if (matches.count == 1) /* not for every job, whose file may be endless */
        live_job_update(job);
    if (matches.count <= 1)
        return (int)matches.count;
    live_job_close(job);
    return pin_fail(err, PIN_INVALID,
                    "%zu jobs are called '%.100s', such as %s; give the id of the one you mean",
                    matches.count, word, matches.ids);
}

void live_job_close(struct live_job *job)
{
    pin_close(&job->process);
    pin_close(&job->control);
}

bool live_job_update(struct live_job *job)
{
    bool is_alive = pin_control_head(job->control) == job->pid;
    for (json_object *line; (line = pin_control_read(job->control, &job->offset));) {
        if (pin_get(line, "state")) {
            job->state = pin_get_choice(line, "state", pin_job_state_names, NULL);
            job->promoted = pin_get_int(line, "promoted", INT64_MAX, NULL);
        }
        if (pin_get(line, "status"))
            job->status = (int)pin_get_int(line, "status", UINT8_MAX, NULL);
        json_object_put(line);
    }
    return is_alive;
}

int live_job_request(const struct live_job *job, json_object *request, struct pin_error *err)
{
    if (pin_control_append(job->control, request) < 0)
        return pin_fail_errno(err, "cannot write to job %s", job->id);
    return 0;
}

/* Linux before 5.1 can only be told the pid. */
int live_job_signal(const struct live_job *job, int signal, struct pin_error *err)
{
    if (!has_head(job))
        return 0;
    long result = syscall(SYS_pidfd_send_signal, job->process, signal, NULL, 0);
    if (result < 0 && errno != ESRCH)
        result = kill(job->pid, signal);
    if (result < 0 && errno != ESRCH)
        return pin_fail_errno(err, "cannot signal job %s", job->id);
    return 0;
}

bool live_job_is_stopped(const struct live_job *job)
{
    struct pin_proc info;
    return pin_proc_read(job->pid, &info) == 0 && info.state == 'T';
}

/* Opening a pipe or a terminal would take what is meant for its reader. */
int live_job_open_output(const struct live_job *job)
{
    act_as_owner(job);
    int path = openat(job->process, "fd/1", O_PATH | O_CLOEXEC);
    int fd = may_open(job, path) ? pin_proc_reopen(path, O_RDONLY) : -1;
    act_as_owner(NULL);
    pin_close(&path);
    return fd;
}
