#include "pinctl/capture.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { READ_SIZE = 65536 };

/* Fails with errno set. */
static char *read_all(int fd, int64_t deadline)
{
    char *text = NULL;
    for (size_t length = 0;;) {
        char *longer = realloc(text, length + READ_SIZE);
        if (!longer)
            break;
        text = longer;
        int64_t left = MIN(MAX(deadline - pin_now(), 0), INT32_MAX);
        errno = ETIMEDOUT;
        if (!left || poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)left) <= 0)
            break;
        ssize_t got = read(fd, text + length, READ_SIZE);
        if (got < 0)
            break;
        length += (size_t)got;
        if (got == 0) {
            text[length] = '\0';
            return text;
        }
    }
    free(text);
    return NULL;
}

char *ctl_capture(const char *const argv[], int64_t deadline, int *status, struct pin_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0) {
        pin_fail_errno(err, "cannot run %s", argv[0]);
        return NULL;
    }
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    pid_t child;
    errno = posix_spawnp(&child, argv[0], &actions, NULL, (char **)argv, environ);
    char *text = NULL;
    pin_close(&ends[1]);
    if (errno) {
        pin_fail_errno(err, "cannot run %s", argv[0]);
    } else {
        if (!(text = read_all(ends[0], deadline))) {
            pin_fail_errno(err, "no answer from %s", argv[0]);
            kill(child, SIGKILL);
        }
        waitpid(child, status, 0);
    }
    close(ends[0]);
    posix_spawn_file_actions_destroy(&actions);
    return text;
}
