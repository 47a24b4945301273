#include "libpin/sys/shm_folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#define MEMORY "/dev/shm/"

enum { OPEN_FOLDERS = 8, NEW_SECONDS = 10 };

/* Files whose names tell nothing of their job. The rank that makes one keeps it open or mapped
 * until it removes it, which most do once all ranks are in MPI_Init. */
static const char *const shm_files[] = {"Intel_MPI_*",   "mpich_shar_tmp*", "ucx_shm_posix_*",
                                        "psm[23]_shm.*", "vader_segment.*", "sm_segment.*"};

struct pin_shm_name pin_shm_folder(const char *token, size_t nth)
{
    struct pin_shm_name name;
    snprintf(name.text, sizeof name.text, MEMORY "pin-%.*s-%zu", PIN_SHM_TOKEN_LENGTH, token, nth);
    return name;
}

struct pin_shm_name pin_shm_kvs_name(const char *token)
{
    struct pin_shm_name name;
    snprintf(name.text, sizeof name.text, "pin_%.*s", PIN_SHM_TOKEN_LENGTH, token);
    return name;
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

int pin_shm_hold(const char *folder, int lifeline)
{
    /* Another job's pin_shm_sweep() can come between the making and the locking. */
    while (mkdir(folder, 0700) == 0) {
        int fd = open(folder, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
        if (fd >= 0 && fd < lifeline) {
            int low = fd;
            fd = fcntl(low, F_DUPFD_CLOEXEC, lifeline);
            close(low);
        }
        struct stat info;
        if (fd >= 0 && fstat(fd, &info) == 0 && info.st_uid == geteuid() &&
            flock(fd, LOCK_EX) == 0 && access(folder, F_OK) == 0)
            return fd;
        bool was_swept = errno == ENOENT;
        pin_close(&fd);
        if (!was_swept)
            break;
    }
    return -1;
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
    const char *token = folder + strlen(MEMORY "pin-"), *nth = token + PIN_SHM_TOKEN_LENGTH + 1;
    uint32_t hash = fnv1a(pin_shm_kvs_name(token).text);
    for (size_t i = 0; i < PIN_COUNT(kinds); i++) {
        struct pin_shm_name file;
        snprintf(file.text, sizeof file.text, MEMORY "mpich_%s_%x_%.20s", kinds[i], hash, nth);
        unlink(file.text);
    }
}

void pin_shm_remove(const char *folder)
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
    return end == sizeof "pin-" - 1 + PIN_SHM_TOKEN_LENGTH && name[end] == '-';
}

/* Of anyone's folder this opens only a plain one: what a user has mounted there might never answer.
 */
static int open_folder(int memory, const char *name, struct statx *info)
{
    enum { FLAGS = AT_EMPTY_PATH | AT_STATX_DONT_SYNC };
    struct statx parent;
    int path = openat(memory, name, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC), fd = -1;
    if (path >= 0 && statx(path, "", FLAGS, STATX_UID | STATX_GID, info) == 0 &&
        statx(memory, "", FLAGS, 0, &parent) == 0 && info->stx_dev_major == parent.stx_dev_major &&
        info->stx_dev_minor == parent.stx_dev_minor)
        fd = openat(path, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    pin_close(&path);
    return fd;
}

size_t pin_shm_find_abandoned(bool of_all_users, void (*visit)(const char *, uid_t, gid_t))
{
    size_t count = 0;
    DIR *memory = opendir(MEMORY);
    for (struct dirent *entry; memory && (entry = readdir(memory));) {
        if (!is_folder_name(entry->d_name))
            continue;
        char folder[sizeof MEMORY + NAME_MAX];
        snprintf(folder, sizeof folder, MEMORY "%s", entry->d_name);
        struct statx info;
        int fd = open_folder(dirfd(memory), entry->d_name, &info);
        bool is_free = fd >= 0 && (of_all_users || info.stx_uid == geteuid()) &&
                       flock(fd, LOCK_EX | LOCK_NB) == 0 && access(folder, F_OK) == 0;
        if (is_free && visit)
            visit(folder, info.stx_uid, info.stx_gid);
        count += is_free;
        pin_close(&fd);
    }
    if (memory)
        closedir(memory);
    return count;
}

static void remove_own(const char *folder, uid_t owner, gid_t group)
{
    (void)owner, (void)group;
    pin_shm_remove(folder);
}

void pin_shm_sweep(void)
{
    pin_shm_find_abandoned(false, remove_own);
}
