#include "launcher/reach/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/util/exit.h"
#include "libpin/sys/proc.h"

static void set_streams(const int streams[])
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (dup2(streams[fd] < 0 ? open("/dev/null", O_RDWR) : streams[fd], fd) < 0)
            _exit(EXIT_LAUNCHER);
    }
    close(STDERR_FILENO + 1); /* listing the others takes one, and there may be none left */
    if (pin_proc_close_from(STDERR_FILENO + 1) < 0)
        _exit(EXIT_LAUNCHER);
}

pid_t child_fork(int in, int out, int errors)
{
    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before);
    pid_t pid = fork();
    if (pid >= 0)
        setpgid(pid, pid);
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        set_streams((int[]){in, out, errors});
    } else {
        sigprocmask(SIG_SETMASK, &before, NULL);
    }
    return pid;
}

void child_exec(char **argv, char **envp)
{
    /* A batch system's warnings, which it may send to all, would kill it or be passed on again. */
    static const int warnings[] = {SIGUSR1, SIGUSR2, SIGXCPU};
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < PIN_COUNT(warnings); i++)
        sigaddset(&blocked, warnings[i]);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    signal(SIGPIPE, SIG_DFL);
    execvpe(argv[0], argv, envp);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(errno));
    _exit(EXIT_NOT_FOUND);
}

pid_t child_run(char **argv, char **envp, int in, int out, int errors)
{
    pid_t pid = child_fork(in, out, errors);
    if (pid == 0)
        child_exec(argv, envp);
    return pid;
}

bool child_read(struct event **pipe, struct evbuffer *text)
{
    enum { KEPT_BYTES = 4096 }; /* a login script may print any amount */
    if (!*pipe)
        return false;
    size_t length = evbuffer_get_length(text);
    evbuffer_drain(text, length - MIN(length, KEPT_BYTES));
    ssize_t got = buffer_read(text, event_get_fd(*pipe));
    if (got == 0 || (got < 0 && errno != EAGAIN))
        event_close(pipe);
    return got > 0;
}

/* Its stderr closes when it exits, unless a shared ssh connection lives on with that. */
void child_await(pid_t pid, struct event **errors, int64_t deadline)
{
    enum { POLL_MS = 20 };
    struct evbuffer *text = must(evbuffer_new());
    siginfo_t exited = {0};
    while (*errors && pin_now() < deadline &&
           waitid(P_PID, (id_t)pid, &exited, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           exited.si_pid == 0) {
        poll(&(struct pollfd){.fd = event_get_fd(*errors), .events = POLLIN}, 1, POLL_MS);
        child_read(errors, text);
    }
    evbuffer_free(text);
}

bool child_signal(pid_t pid, int signal)
{
    /* Once reaped, as by an agent's wait for its ranks, the id may be someone else's. */
    bool exists =
        pid > 0 && waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
    if (exists)
        kill(-pid, signal);
    return exists;
}

int child_end(pid_t pid)
{
    int status = -1;
    if (child_signal(pid, SIGKILL))
        waitpid(pid, &status, 0);
    return status;
}
