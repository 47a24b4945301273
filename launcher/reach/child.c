#include "launcher/reach/child.h"

#include <errno.h>
#include <fcntl.h>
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

pid_t child_run(char **argv, char **envp, int in, int out, int errors)
{
    pid_t pid = child_fork(in, out, errors);
    if (pid != 0)
        return pid;
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    signal(SIGPIPE, SIG_DFL);
    execvpe(argv[0], argv, envp);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(errno));
    _exit(EXIT_NOT_FOUND);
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
