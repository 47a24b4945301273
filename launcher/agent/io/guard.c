#include "launcher/agent/io/guard.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "launcher/agent/io/group_signals.h"
#include "launcher/util/exit.h"
#include "launcher/util/proctree.h"

/* Not pinrun's, so that it is left to do its work when all of those are killed by name. */
#define NAME "pin-guard"

enum { RANK_STACK = 32 << 10, KILL_ROUNDS = 100, ROUND_MICROSECONDS = 10000 };

/* The guard shares the agent's memory until its exec, and answers in here. */
struct start {
    const struct guard *guard;
    int socket;
    int (*rank)(void *);
    void *context;

    volatile pid_t rank_pid;
    volatile int error;
};

static int leave_agents_group(const struct guard *guard)
{
    if (guard->head)
        return setpgid(0, 0);
    return setsid() < 0 ? -1 : ioctl(guard->terminal, TIOCSCTTY, 0);
}

/* The rank must be the agent's own child, for pind favours no other process. */
__attribute__((noreturn, noinline)) static void become_guard(struct start *start)
{
    const struct guard *guard = start->guard;
    _Alignas(16) char stack[RANK_STACK];
    if (leave_agents_group(guard) == 0)
        start->rank_pid = clone(start->rank, stack + sizeof stack,
                                CLONE_VM | CLONE_VFORK | CLONE_PARENT | SIGCHLD, start->context);
    start->error = errno;
    char rank[16], head[16];
    snprintf(rank, sizeof rank, "%d", start->rank_pid);
    snprintf(head, sizeof head, "%d", guard->head);
    if (start->rank_pid > 0 && dup2(start->socket, STDIN_FILENO) >= 0 &&
        dup2(guard->terminal, STDOUT_FILENO) >= 0)
        execl("/proc/self/exe", NAME, GUARD_OPTION, guard->job, rank, head, NULL);
    _exit(EXIT_LAUNCHER);
}

pid_t guard_start(struct guard *guard, int (*rank)(void *), void *context)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -1;
    struct start start = {guard, ends[0], rank, context, .rank_pid = -1};
    /* NOLINTBEGIN(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork): as in exec.c */
    pid_t pid = vfork();
    if (pid == 0)
        become_guard(&start);
    /* NOLINTEND(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork) */
    int error = pid < 0 ? errno : start.error;
    close(ends[0]);
    if (pid < 0)
        close(ends[1]);
    guard->pid = MAX(pid, 0);
    proctree_add_helper(pid);
    guard->socket = ends[1];
    errno = error;
    return start.rank_pid;
}

void guard_dismiss(struct guard *guard)
{
    if (!guard->pid)
        return;
    FILE *children = pin_proc_children(guard->pid, guard->pid);
    pid_t child = pin_proc_next_child(children);
    if (children)
        fclose(children);
    proctree_drop_helper(guard->pid);
    proctree_end_child(&guard->pid);
    proctree_end_child(&child); /* which has fallen to the agent */
    close(guard->socket);
}

/* With a pty it is needed too: the kernel lets Ctrl-Z stop a group only if a member has its parent
 * elsewhere in the session. */
static void put_child_in_group(pid_t group)
{
    pid_t guard = getpid();
    if (fork() != 0)
        return;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && setpgid(0, group) == 0 && getppid() == guard)
        group_signals_serve(STDIN_FILENO);
    _exit(EXIT_SUCCESS);
}

/* The kernel would do this if the head's group were orphaned, which a rank in it prevents. */
static void wake_if_stopped(pid_t head)
{
    pid_t group = getpgid(head);
    if (group > 0 && proctree_is_stopped(head)) {
        kill(-group, SIGHUP);
        kill(-group, SIGCONT);
    }
}

static void await_agents_death(pid_t head)
{
    struct pollfd watched[] = {{.fd = STDIN_FILENO}, {.fd = head ? STDOUT_FILENO : -1}};
    while (!watched[0].revents) {
        if (poll(watched, PIN_COUNT(watched), -1) > 0 && watched[1].revents) {
            wake_if_stopped(head);
            watched[1].fd = -1;
        }
    }
}

/* The live processes of this session: those of `job`, or all if that is NULL. */
static size_t kill_in_session(const char *job)
{
    DIR *proc = opendir("/proc");
    size_t count = 0;
    for (pid_t pid, session = getsid(0); (pid = pin_proc_next(proc));) {
        struct pin_proc info;
        if (getsid(pid) != session || pid == getpid() || pin_proc_read(pid, &info) < 0)
            continue;
        bool is_dead = info.state == 'Z' && info.nthreads <= 1;
        if (!is_dead && (!job || proctree_is_of_job(pid, job)))
            count += kill(pid, SIGKILL) == 0;
    }
    if (proc)
        closedir(proc);
    return count;
}

/* It has the agent's signals blocked. */
int guard_main(char **args)
{
    pid_t rank = (pid_t)strtol(args[1], NULL, 10), head = (pid_t)strtol(args[2], NULL, 10);
    if (!head && getsid(0) != getpid()) /* the session would be somebody else's */
        return EXIT_LAUNCHER;
    prctl(PR_SET_NAME, NAME);
    pin_proc_close_from(head ? STDERR_FILENO : STDOUT_FILENO);
    put_child_in_group(head ? getpgid(head) : rank);
    await_agents_death(head);
    for (int i = 0; i < KILL_ROUNDS && kill_in_session(head ? args[0] : NULL) > 0; i++)
        usleep(ROUND_MICROSECONDS);
    return EXIT_SUCCESS;
}
