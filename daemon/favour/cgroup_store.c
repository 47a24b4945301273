#include "daemon/favour/cgroup_store.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "libpin/sys/proc.h"

/* One file, since the cleaner can still read that after the daemon's folder was deleted. A record
 * is four lines: the cgroup, its home, the length of the hierarchy's folder, and its version. */
#define RECORDS "cgroups"
enum { RECORD_SIZE = 3 * PATH_MAX };

enum { REMOVE_ATTEMPTS = 200, REMOVE_PAUSE_MICROSECONDS = 10000 };

/* Whoever kills both the daemon and the cleaner should be done first. Before Linux 6.2, one that
 * is killed while it moves a process leaves that unbound. */
enum { CLEANER_PAUSE_MICROSECONDS = 200000 };

static bool is_in_use(int records, off_t record)
{
    char first = '\0';
    return pread(records, &first, 1, record) == 1 && first;
}

static int write_record(int records, struct job_cgroup *group)
{
    while (is_in_use(records, group->record))
        group->record += RECORD_SIZE;
    char text[RECORD_SIZE];
    int size = 1 + snprintf(text, sizeof text, "%s\n%s\n%zu\n%d\n", group->cgroup.folder,
                            group->home.folder, group->home.top, 1 + group->home.unified);
    return pwrite(records, text, (size_t)size, group->record) == size ? 0 : -1;
}

static bool parse_record(char *text, struct job_cgroup *group)
{
    const char *lines[4];
    for (size_t i = 0; i < PIN_COUNT(lines); i++)
        lines[i] = strsep(&text, "\n");
    if (!text || *lines[0] != '/')
        return false;
    group->cgroup = group->home =
        (struct pin_cgroup){.top = strtoul(lines[2], NULL, 10), .unified = *lines[3] == '2'};
    snprintf(group->cgroup.folder, PATH_MAX, "%s", lines[0]);
    snprintf(group->home.folder, PATH_MAX, "%s", lines[1]);
    return group->home.top <= strlen(group->home.folder) && job_cgroup_is_pins(&group->cgroup);
}

static bool remove_one(int records, const struct job_cgroup *group)
{
    return job_cgroup_remove(group) == 0 && pwrite(records, "", 1, group->record) == 1;
}

static bool try_removing_all(int records)
{
    char text[RECORD_SIZE];
    struct job_cgroup group = {0};
    bool removed = true;
    for (ssize_t length; (length = pread(records, text, sizeof text - 1, group.record)) > 0;
         group.record += RECORD_SIZE) {
        text[length] = '\0';
        if (parse_record(text, &group))
            removed &= remove_one(records, &group);
    }
    return removed;
}

static void remove_all(int records)
{
    for (int i = 0; i < REMOVE_ATTEMPTS && !try_removing_all(records); i++)
        usleep(REMOVE_PAUSE_MICROSECONDS);
}

/* It keeps nothing else of the daemon's open, and outlasts a signal to the daemon's unit.
 * A daemon that has cleaned up itself sends it a byte. */
__attribute__((noreturn)) static void run_cleaner(int from_daemon, int records)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    setsid();
    prctl(PR_SET_NAME, "pind-cleaner");
    char nothing;
    if (dup2(from_daemon, STDIN_FILENO) < 0 || dup2(records, STDOUT_FILENO) < 0 || chdir("/") < 0 ||
        pin_proc_close_from(STDERR_FILENO) < 0 || read(STDIN_FILENO, &nothing, 1) != 0)
        _exit(EXIT_FAILURE);
    usleep(CLEANER_PAUSE_MICROSECONDS);
    remove_all(STDOUT_FILENO);
    _exit(EXIT_SUCCESS);
}

/* A new file, so that the cleaner of the last daemon never sees this one's records. */
static int start_cleaner(struct cgroup_store *store)
{
    int ends[2] = {-1, -1};
    unlinkat(store->dir, RECORDS, 0);
    int records = openat(store->dir, RECORDS, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    pid_t cleaner =
        records < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
    if (cleaner == 0)
        run_cleaner(ends[0], records);
    pin_close(&ends[0]);
    if (cleaner < 0) {
        pin_close(&ends[1]);
        pin_close(&records);
    }
    store->records = records;
    store->to_cleaner = ends[1];
    return cleaner < 0 ? -1 : 0;
}

void cgroup_store_init(struct cgroup_store *store, int dir)
{
    *store = (struct cgroup_store){.dir = dir, .records = -1, .to_cleaner = -1};
    int old = openat(dir, RECORDS, O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat info;
    if (old >= 0 && fstat(old, &info) == 0 && S_ISREG(info.st_mode) && info.st_uid == geteuid())
        remove_all(old);
    pin_close(&old);
}

void cgroup_store_clear(struct cgroup_store *store)
{
    if (store->records >= 0) {
        remove_all(store->records);
        send(store->to_cleaner, "", 1, MSG_NOSIGNAL);
    }
    for (struct job_cgroup *group; (group = store->ending); free(group))
        store->ending = group->next;
    pin_close(&store->records);
    pin_close(&store->to_cleaner);
}

struct job_cgroup *cgroup_store_make(struct cgroup_store *store, const struct pin_cgroup *parent,
                                     const struct pin_cgroup *home, struct pin_error *err)
{
    struct job_cgroup *group = pin_calloc(1, sizeof *group, err);
    if (!group)
        return NULL;
    bool is_on_record = (store->records >= 0 || start_cleaner(store) == 0) &&
                        job_cgroup_name(group, parent, home) == 0 &&
                        write_record(store->records, group) == 0;
    if (is_on_record && job_cgroup_make(group) == 0)
        return group;
    pin_fail_errno(err, "pind cannot make a cgroup in %s", parent->folder);
    if (is_on_record)
        remove_one(store->records, group);
    free(group);
    return NULL;
}

void cgroup_store_remove(struct cgroup_store *store, struct job_cgroup **group)
{
    if (*group && !remove_one(store->records, *group)) {
        (*group)->next = store->ending;
        store->ending = *group;
    } else {
        free(*group);
    }
    *group = NULL;
}

void cgroup_store_retry(struct cgroup_store *store)
{
    struct job_cgroup *rest = store->ending;
    store->ending = NULL;
    for (struct job_cgroup *group; (group = rest);) {
        rest = group->next;
        cgroup_store_remove(store, &group);
    }
}
