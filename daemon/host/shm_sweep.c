#include "daemon/host/shm_sweep.h"

#include <errno.h>
#include <grp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "daemon/util/log.h"
#include "libpin/sys/proc.h"
#include "libpin/sys/shm_folder.h"

/* For dying ranks to let go of their files, and for a launcher that has survived to go first. */
static const struct timeval delay = {.tv_usec = 500000};

static bool is_for_all_users(const bool *serves_all_users)
{
    return *serves_all_users && geteuid() == 0;
}

static bool is_any_left(const bool *serves_all_users)
{
    return pin_shm_find_abandoned(is_for_all_users(serves_all_users), NULL) > 0;
}

/* Root must not follow paths that a user can change. It stays the real user, whom nobody can stop.
 */
static void remove_as_owner(const char *folder, uid_t owner, gid_t group)
{
    if (setgroups(0, NULL) == 0 && setegid(group) == 0 && seteuid(owner) == 0)
        pin_shm_remove(folder);
    else
        LOG("cannot act as user %u to remove a killed job's files from /dev/shm: %s; that takes "
            "CAP_SETUID and CAP_SETGID",
            owner, strerror(errno));
    if (seteuid(0) < 0)
        _exit(EXIT_FAILURE);
}

/* In a grandchild, which needs no reaping: a folder may hold any number of files. */
static void on_timer(evutil_socket_t fd, short what, void *serves_all_users)
{
    (void)fd, (void)what;
    pid_t child = is_any_left(serves_all_users) ? fork() : -1;
    if (child != 0) {
        while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
            continue;
        return;
    }
    close(STDIN_FILENO); /* it may hold the lock on the daemon's folder */
    if (pin_proc_close_from(STDERR_FILENO + 1) < 0 || fork() != 0)
        _exit(EXIT_SUCCESS);
    if (is_for_all_users(serves_all_users))
        pin_shm_find_abandoned(true, remove_as_owner);
    else
        pin_shm_sweep();
    _exit(EXIT_SUCCESS);
}

struct event *shm_sweep_create(struct event_base *base, bool *serves_all_users)
{
    return evtimer_new(base, on_timer, serves_all_users);
}

void shm_sweep_soon(struct event *sweep, size_t njobs)
{
    enum { FEW_JOBS = 16 };
    if (!event_pending(sweep, EV_TIMEOUT, NULL) &&
        (njobs > FEW_JOBS || is_any_left(event_get_callback_arg(sweep))))
        event_add(sweep, &delay);
}
