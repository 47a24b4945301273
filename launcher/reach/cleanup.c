#include "launcher/reach/cleanup.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/util/conmon.h"
#include "libpin/sys/proc.h"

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
        if (is_daemon(pid) || conmon_is_pause(pid) || kill(pid, SIGKILL) < 0)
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
