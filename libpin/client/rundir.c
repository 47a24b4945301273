#include "libpin/client/rundir.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define SYSTEM_FOLDER "/run/pin"

enum { RESTART_SECONDS = 3 };
enum { OPEN_FOLDER = O_RDONLY | O_DIRECTORY | O_CLOEXEC };

static int open_named(struct pin_rundir *dir, const char *path, struct pin_error *err)
{
    snprintf(dir->path, sizeof dir->path, "%s", path);
    pin_make_printable(dir->path);
    struct stat info;
    if (mkdir(path, 0700) == 0 || errno == EEXIST)
        dir->fd = open(path, OPEN_FOLDER | O_PATH);
    int problem = errno;
    bool found = (dir->fd < 0 ? stat(path, &info) : fstat(dir->fd, &info)) == 0;
    if (found && info.st_uid != geteuid() && info.st_uid != 0) {
        pin_close(&dir->fd);
        return pin_fail(err, PIN_INVALID,
                        "PIND_DIR %s belongs to another user (uid %u); name a folder of your own, "
                        "or unset PIND_DIR",
                        dir->path, info.st_uid);
    }
    if (dir->fd < 0 && !dir->chosen)
        return pin_fail(err, PIN_INVALID, "cannot use %s: %s; --system is for root", path,
                        strerror(problem));
    if (dir->fd < 0)
        return pin_fail(err, PIN_INVALID,
                        "cannot use PIND_DIR %s: %s; name a folder of your own, or unset PIND_DIR",
                        dir->path, strerror(problem));
    return 0;
}

static bool open_if_own(struct pin_rundir *dir, const char *path)
{
    struct stat info;
    dir->fd = open(path, OPEN_FOLDER | O_NOFOLLOW);
    if (dir->fd >= 0 && (fstat(dir->fd, &info) < 0 || info.st_uid != geteuid() ||
                         ((info.st_mode & 077) && fchmod(dir->fd, 0700) < 0)))
        pin_close(&dir->fd);
    snprintf(dir->path, sizeof dir->path, "%s", path);
    return dir->fd >= 0;
}

/* Takes the first in sorted order, so that launches which each made one still agree. */
static bool open_spare(struct pin_rundir *dir, const char *usual)
{
    char pattern[64];
    snprintf(pattern, sizeof pattern, "%s.*", usual);
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return false;
    for (size_t i = 0; i < found.gl_pathc && !open_if_own(dir, found.gl_pathv[i]); i++)
        continue;
    globfree(&found);
    return dir->fd >= 0;
}

/* TMPDIR and XDG_RUNTIME_DIR differ between one user's jobs, and logging out can empty /dev/shm. */
static int open_default(struct pin_rundir *dir, struct pin_error *err)
{
    char usual[32], spare[64];
    snprintf(usual, sizeof usual, "/tmp/pin-%u", geteuid());
    mkdir(usual, 0700);
    if (open_if_own(dir, usual) || open_spare(dir, usual))
        return 0;
    snprintf(spare, sizeof spare, "%s.XXXXXX", usual);
    if (mkdtemp(spare) && open_spare(dir, usual))
        return 0;
    return pin_fail(err, PIN_UNREACHABLE,
                    "cannot make %s: %s; set PIND_DIR to a folder on this host", usual,
                    strerror(errno));
}

bool pin_rundir_has_system(void)
{
    return access(SYSTEM_FOLDER "/" PIN_SYSTEM_MARK, F_OK) == 0;
}

int pin_rundir_open(struct pin_rundir *dir, enum pin_rundir_kind kind, struct pin_error *err)
{
    const char *chosen = secure_getenv("PIND_DIR");
    if (chosen && !*chosen)
        chosen = NULL;
    *dir = (struct pin_rundir){.fd = -1, .chosen = chosen != NULL};
    bool system =
        kind == PIN_RUNDIR_SYSTEM || (kind == PIN_RUNDIR_PREFERRED && pin_rundir_has_system());
    if (!chosen && !system)
        return open_default(dir, err);
    if (open_named(dir, chosen ? chosen : SYSTEM_FOLDER, err) < 0)
        return -1;
    dir->system = faccessat(dir->fd, PIN_SYSTEM_MARK, F_OK, 0) == 0;
    return 0;
}

int pin_rundir_lock(const struct pin_rundir *dir)
{
    int lock = openat(dir->fd, ".", OPEN_FOLDER);
    if (lock >= 0 && flock(lock, LOCK_EX | LOCK_NB) < 0)
        pin_close(&lock);
    return lock;
}

bool pin_rundir_expects_restart(const struct pin_rundir *dir)
{
    struct stat mark;
    return faccessat(dir->fd, PIN_SOCKET_NAME, F_OK, 0) == 0 ||
           (fstatat(dir->fd, PIN_SYSTEM_MARK, &mark, 0) == 0 &&
            time(NULL) - mark.st_mtime <= RESTART_SECONDS);
}

struct sockaddr_un pin_rundir_socket(int dir)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "/proc/self/fd/%d/" PIN_SOCKET_NAME, dir);
    return address;
}
