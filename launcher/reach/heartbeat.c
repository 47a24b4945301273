#include "launcher/reach/heartbeat.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/reach/child.h"
#include "launcher/reach/descriptor.h"

__attribute__((noreturn)) static void beat(int64_t interval)
{
    prctl(PR_SET_NAME, "pin-heartbeat");
    int *sockets = NULL;
    size_t count = 0;
    for (;;) {
        if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, (int)MIN(interval, INT_MAX)) > 0) {
            sockets = xgrow(sockets, count, sizeof *sockets);
            if (descriptor_receive(STDIN_FILENO, &sockets[count++]) < 0)
                _exit(EXIT_SUCCESS);
            continue;
        }
        for (size_t i = 0; i < count; i++) {
            if (send(sockets[i], "\n", 1, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 && errno == EPIPE)
                pin_close(&sockets[i]);
        }
    }
}

static int start(struct heartbeat *heartbeat)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    pid_t pid = child_fork(ends[1], -1, -1);
    if (pid == 0)
        beat(heartbeat->interval);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return -1;
    }
    heartbeat->pid = pid;
    heartbeat->control = ends[0];
    return 0;
}

/* A failure is no reason to end the job: the head's own pings do for as long as it runs. */
void heartbeat_add(struct heartbeat *heartbeat, int socket)
{
    if (heartbeat->pid || start(heartbeat) == 0)
        descriptor_send(heartbeat->control, socket);
}

void heartbeat_stop(struct heartbeat *heartbeat)
{
    if (!heartbeat->pid)
        return;
    child_end(heartbeat->pid);
    close(heartbeat->control);
    heartbeat->pid = 0;
}
