#include "launcher/head/local_agent.h"

#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/reach/cleanup.h"
#include "launcher/util/exit.h"
#include "launcher/util/proctree.h"
#include "libpin/sys/shm_folder.h"

void (*local_agent_main)(int link);

static bool is_loopback(const char *name)
{
    return strcasecmp(name, "localhost") == 0 || strcmp(name, "127.0.0.1") == 0 ||
           strcmp(name, "::1") == 0;
}

/* Any other name of this host is reached through the remote shell, and known by its daemon. */
bool local_is_named(const struct job *job, size_t host)
{
    const char *name = job->hosts.items[host];
    struct utsname system;
    uname(&system);
    size_t stem = strcspn(system.nodename, ".");
    return job->starter == START_HERE || is_loopback(name) ||
           strcasecmp(name, system.nodename) == 0 ||
           (strlen(name) == stem && strncasecmp(name, system.nodename, stem) == 0);
}

uint32_t local_first_host(const struct job *job)
{
    uint32_t host = 0;
    while (host < job->hosts.count && !local_is_named(job, host))
        host++;
    return host;
}

static void fork_agent(struct local *local, const struct job *job, void (*run)(int link))
{
    *local = (struct local){.socket = -1, .host = local_first_host(job)};
    if (local->host == job->hosts.count)
        return;
    /* Children from before an exec, such as a shell's `>(tee)`, are not pinrun's to kill. */
    local->adopts_orphans = waitid(P_ALL, 0, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) < 0;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 || (local->pid = fork()) < 0)
        die("cannot start the agent");
    /* At the usual size, a job's output would make the agent and the head take turns. */
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){1 << 20}, sizeof(int));
    if (local->pid == 0) {
        close(ends[0]);
        run(ends[1]);
    }
    close(ends[1]);
    local->socket = ends[0];
}

static void exec_agent(int link)
{
    setpgid(0, 0);            /* out of the way of Ctrl-C, until it blocks that */
    signal(SIGXFSZ, SIG_DFL); /* the head ignores these two, and ranks must not inherit that */
    signal(SIGTTIN, SIG_DFL);
    if (dup2(link, STDIN_FILENO) == STDIN_FILENO)
        execl("/proc/self/exe", "pinrun", LOCAL_AGENT_OPTION, NULL);
    _exit(EXIT_LAUNCHER);
}

void local_fork(struct local *local, const struct job *job)
{
    fork_agent(local, job, local_agent_main);
}

void local_fork_and_exec(struct local *local, const struct job *job)
{
    fork_agent(local, job, exec_agent);
}

void local_stand_by(struct local *local)
{
    local->has_ranks = true;
    if (local->adopts_orphans)
        prctl(PR_SET_CHILD_SUBREAPER, 1);
}

void local_kill(const struct local *local)
{
    if (local->pid > 0 && waitpid(local->pid, NULL, WNOHANG) == 0)
        kill(local->pid, SIGKILL);
}

void local_finish(struct local *local, const struct tree *tree)
{
    if (local->pid <= 0)
        return;
    /* Clearing up after another world's agent may have reaped this one. */
    proctree_end_child(&local->pid);
    if (!local->has_ranks)
        return;
    if (local->adopts_orphans)
        cleanup_kill(tree);
    pin_shm_sweep();
}
