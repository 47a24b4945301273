#include "launcher/reach/cleanup.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "launcher/util/conmon.h"
#include "libpin/client/proto.h"
#include "libpin/sys/proc.h"

#define MEMORY "/dev/shm/"

enum { TOKEN_LENGTH = PIN_KEY_SIZE - 1, OPEN_FOLDERS = 8, NEW_SECONDS = 10 };

/* Files whose names tell nothing of their job. The rank that makes one keeps it open or mapped
 * until it removes it, which most do once all ranks are in MPI_Init. */
static const char *const shm_files[] = {"Intel_MPI_*",   "mpich_shar_tmp*", "ucx_shm_posix_*",
                                        "psm[23]_shm.*", "vader_segment.*", "sm_segment.*"};

/* A pind that was started on demand is adopted by the nearest subreaper, but serves other jobs. */
static bool is_daemon(pid_t pid)
{
    struct pin_proc proc;
    return pin_proc_read(pid, &proc) == 0 && proc.session == pid && !strcmp(proc.command, "pind");
}

/* A child's id cannot be reused before it is reaped, so no other process is ever killed. */
static size_t kill_children(const struct tree *tree)
{
    DIR *proc = opendir("/proc");
    pid_t self = getpid(), *killed = NULL;
    size_t count = 0;
    for (pid_t pid; (pid = pin_proc_next(proc));) {
        if (pin_proc_parent(pid) != self || (tree && tree_has_process(tree, pid)))
            continue;
        if (is_daemon(pid) || kill(pid, SIGKILL) < 0)
            continue;
        killed = xgrow(killed, count, sizeof *killed);
        killed[count++] = pid;
    }
    for (size_t i = 0; i < count; i++)
        waitpid(killed[i], NULL, 0);
    if (proc)
        closedir(proc);
    free(killed);
    return count;
}

void cleanup_kill(const struct tree *tree)
{
    /* Each round orphans the next generation onto the caller. */
    while (waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0) {
        conmon_end_containers();
        if (kill_children(tree) == 0)
            return;
    }
}

char *cleanup_folder(const char *token, size_t nth)
{
    return xformat(MEMORY "pin-%s-%zu", token, nth);
}

char *cleanup_kvs_name(const char *token)
{
    return xformat("pin_%.*s", TOKEN_LENGTH, token);
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *where)
{
    (void)info, (void)type, (void)where;
    remove(path);
    return 0;
}

static uint32_t fnv1a(const char *text)
{
    uint32_t hash = 2166136261U;
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 16777619U;
    return hash;
}

/* Returns a descriptor if the folder is the user's own, could be locked, and is still there. */
static int lock_folder(const char *folder, int how)
{
    struct stat info;
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0 && (fstat(fd, &info) < 0 || info.st_uid != geteuid() || flock(fd, how) < 0 ||
                    access(folder, F_OK) < 0))
        pin_close(&fd);
    return fd;
}

int cleanup_hold(const char *folder)
{
    int fd = -1;
    /* Another job's cleanup_sweep() can come between the making and the locking. */
    while (mkdir(folder, 0700) == 0 && (fd = lock_folder(folder, LOCK_EX)) < 0 && errno == ENOENT)
        continue;
    return fd;
}

/* The kernel grants a write lease only if no other process has the file open or mapped. */
static bool is_unused(int folder, const char *name)
{
    int fd = openat(folder, name, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC);
    /* Whoever opens it meanwhile causes a signal, and SIGIO would be fatal. */
    bool unused =
        fd >= 0 && fcntl(fd, F_SETSIG, SIGCHLD) == 0 && fcntl(fd, F_SETLEASE, F_WRLCK) == 0;
    pin_close(&fd);
    return unused;
}

static bool is_abandoned(int folder, const char *name, time_t since)
{
    struct stat info;
    if (fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(info.st_mode) ||
        info.st_uid != geteuid() || info.st_ctime < since)
        return false;
    /* A file has its name a moment before it counts as open. */
    bool may_be_opening = info.st_size == 0 && info.st_ctime > time(NULL) - NEW_SECONDS;
    return !may_be_opening && is_unused(folder, name);
}

/* Those that are no older than the job's folder. Before Linux 5.18 its age is unknown. */
static void remove_shm_files(const char *folder)
{
    struct statx info = {0};
    DIR *memory = statx(AT_FDCWD, folder, 0, STATX_BTIME, &info) == 0 ? opendir(MEMORY) : NULL;
    if (!memory)
        return;
    for (struct dirent *entry; (entry = readdir(memory));) {
        if (pin_matches_any(shm_files, PIN_COUNT(shm_files), entry->d_name) &&
            is_abandoned(dirfd(memory), entry->d_name, info.stx_btime.tv_sec))
            unlinkat(dirfd(memory), entry->d_name, 0);
    }
    closedir(memory);
}

static void remove_mpich_files(const char *folder)
{
    static const char *const kinds[] = {"shm", "vci"};
    const char *token = folder + strlen(MEMORY "pin-"), *nth = token + TOKEN_LENGTH + 1;
    char *kvs = cleanup_kvs_name(token);
    for (size_t i = 0; i < PIN_COUNT(kinds); i++) {
        char *file = xformat(MEMORY "mpich_%s_%x_%s", kinds[i], fnv1a(kvs), nth);
        unlink(file);
        free(file);
    }
    free(kvs);
}

void cleanup_remove(const char *folder)
{
    remove_mpich_files(folder);
    remove_shm_files(folder);
    if (rmdir(folder) < 0)
        nftw(folder, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}

static bool is_folder_name(const char *name)
{
    int end = 0;
    sscanf(name, "pin-%*16[0-9a-f]%n", &end);
    return end == sizeof "pin-" - 1 + TOKEN_LENGTH && name[end] == '-';
}

void cleanup_sweep(void)
{
    DIR *memory = opendir(MEMORY);
    for (struct dirent *entry; memory && (entry = readdir(memory));) {
        if (!is_folder_name(entry->d_name))
            continue;
        char *folder = xformat(MEMORY "%s", entry->d_name);
        int lock = lock_folder(folder, LOCK_EX | LOCK_NB);
        if (lock >= 0)
            cleanup_remove(folder);
        pin_close(&lock);
        free(folder);
    }
    if (memory)
        closedir(memory);
}
