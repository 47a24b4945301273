#include "launcher/reach/watchdog.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/reach/cleanup.h"
#include "launcher/wire/packets.h"
#include "libpin/sys/shm_folder.h"

enum { WRITE_TIMEOUT_MS = 5000 };

static pid_t fork_or_die(void)
{
    pid_t pid = fork();
    if (pid < 0)
        die("cannot start the agent");
    return pid;
}

/* A login script's background jobs became this process's children by an exec, and are not Pin's to
 * kill. So they stay with this process, and a child goes on. */
static void leave_inherited_children(void)
{
    if (waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) < 0)
        return;
    pid_t watchdog = fork_or_die();
    if (watchdog == 0)
        return;
    waitpid(watchdog, NULL, 0);
    _exit(EXIT_SUCCESS);
}

static void end_packets(int out, const char *mark)
{
    while (poll(&(struct pollfd){.fd = out, .events = POLLOUT}, 1, WRITE_TIMEOUT_MS) > 0 &&
           packets_write_end(mark, out) < 0 && errno == EAGAIN)
        continue;
}

void watchdog_fork(int out, const char *mark)
{
    leave_inherited_children();
    pid_t agent = fork_or_die();
    if (agent == 0)
        return;
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int status = 0;
    pid_t ended; /* the others are orphans, which would stay as zombies */
    while ((ended = wait(&status)) != agent && (ended > 0 || errno == EINTR))
        continue;
    if (ended == agent && status != 0) {
        cleanup_kill(NULL);
        pin_shm_sweep();
    }
    if (mark)
        end_packets(out, mark);
    _exit(EXIT_SUCCESS);
}
