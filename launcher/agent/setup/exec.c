#include "launcher/agent/setup/exec.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/mempolicy.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/agent/setup/join.h"
#include "launcher/util/exit.h"

enum { STACK_BYTES = 32 << 10 };

/* Everything that the child needs, worked out beforehand: it runs in the agent's memory, beside
 * the PMIx threads, and may make only system calls. */
struct prepared {
    const struct exec *exec;
    struct pin_mask cpus, mems;
    int memory_mode;
    struct rlimit limits[RLIM_NLIMITS];
    struct join *join;
    char *stack; /* if it runs beside other children, which change its errno; else NULL */
    bool may_be_script;

    const struct step *volatile failed;
    volatile int error;
};

static int tie_to_agent(const struct prepared *child)
{
    /* The kill socket covers a wrapper's children; PDEATHSIG covers a rank that closed it. */
    int kill_socket = child->exec->kill_socket;
    return setpgid(0, child->exec->group) || prctl(PR_SET_PDEATHSIG, SIGKILL) ||
           fcntl(kill_socket, F_SETSIG, SIGKILL) || fcntl(kill_socket, F_SETOWN, -getpid()) ||
           fcntl(kill_socket, F_SETFL, O_ASYNC);
}

static int take_foreground(const struct prepared *child)
{
    const struct exec *exec = child->exec;
    return exec->guard && !exec->group && tcsetpgrp(exec->guard->terminal, getpid());
}

static int limit_memory(const struct prepared *child)
{
    join_ask(child->join);
    return 0;
}

static int pass_on(int fd)
{
    return fd >= 0 && fcntl(fd, F_DUPFD, EXEC_KEPT_FDS) < 0;
}

static int arrange_descriptors(const struct prepared *child)
{
    const struct exec *exec = child->exec;
    for (int i = 0; i < 3; i++) {
        if (dup2(exec->stdio[i], i) < 0)
            return -1;
    }
    if (exec->pmi >= 0 && dup2(exec->pmi, exec->pmi_number) < 0)
        return -1;
    /* Linux releases a dying process's files from the highest down. The locks must go before the
     * lifeline, or a restarted pind, which cannot drop them, takes them for another user's. */
    return pass_on(exec->kill_socket) || pass_on(exec->claim[PIN_FD_LIFELINE]) ||
           pass_on(exec->claim[PIN_FD_LOCKS]);
}

static int enter_directory(const struct prepared *child)
{
    return chdir(child->exec->program->segment->directory);
}

static int set_memory_policy(const struct prepared *child)
{
    if (child->memory_mode == MPOL_DEFAULT)
        return 0;
    /* The kernel counts one bit less than it is told. A mere preference may be refused. */
    return syscall(SYS_set_mempolicy, child->memory_mode, child->mems.words,
                   8 * child->mems.size + 1) < 0 &&
           child->memory_mode != MPOL_PREFERRED;
}

static int bind_cpus(const struct prepared *child)
{
    return child->exec->cpus &&
           sched_setaffinity(0, child->cpus.size, (const cpu_set_t *)child->cpus.words);
}

static int restore_limits_and_signals(const struct prepared *child)
{
    static const int forwarded[] = {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE};
    static const sigset_t none; /* a sanitizer would put a local on a stack that children share */
    const struct jobspec *jobspec = child->exec->jobspec;
    for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++)
        setrlimit(resource, &child->limits[resource]);
    umask(jobspec->umask);
    for (size_t i = 0; i < PIN_COUNT(forwarded); i++)
        signal(forwarded[i], SIG_DFL);
    signal(SIGHUP, jobspec->ignores_hangup ? SIG_IGN : SIG_DFL);
    return sigprocmask(SIG_SETMASK, &none, NULL);
}

/* If that is forbidden, the agent notices and warns. */
static int ask_to_be_traced(const struct prepared *child)
{
    if (child->exec->is_traced)
        ptrace(PTRACE_TRACEME, 0, NULL, NULL);
    return 0;
}

static int execute(const struct prepared *child)
{
    const struct program *program = child->exec->program;
    char **argv = program->segment->argv.items;
    /* A script's $0 is this path, so one that was typed stays as it is. */
    const char *path = strchr(*argv, '/') ? *argv : program->file;
    /* execvpe() gives what the kernel refuses to the shell. It goes by errno, so it runs alone. */
    return (child->may_be_script ? execvpe : execve)(path, argv, program->env.items);
}

static const struct step {
    int (*run)(const struct prepared *);
    const char *what, *cure;
} steps[] = {
    {tie_to_agent, "tie it to its agent", "see 'ulimit -a'"},
    {take_foreground, "give it its terminal", "run it without --pty"},
    {limit_memory, NULL, NULL},
    {arrange_descriptors, "pass it descriptors", "raise 'ulimit -Hn'"},
    {enter_directory, "enter its directory", "choose another with -wdir"},
    {set_memory_policy, "set its memory policy", "name nodes that 'numactl --show' lists"},
    {bind_cpus, "bind it", "if a CPU has just gone offline, try again"},
    {restore_limits_and_signals, "restore its signals", "see 'ulimit -a'"},
    {ask_to_be_traced, NULL, NULL},
    {execute, NULL, NULL},
};

__attribute__((noinline)) static int run_child(void *context)
{
    struct prepared *child = context;
    const struct step *step = steps;
    while (step->run(child) == 0)
        step++;
    child->error = errno;
    child->failed = step;
    return EXIT_LAUNCHER;
}

static int memory_mode(const struct job *job, hwloc_const_bitmap_t nodes)
{
    if (job->memory_policy == MEMORY_BIND)
        return MPOL_BIND;
    if (job->memory_policy != MEMORY_NEAR)
        return MPOL_INTERLEAVE;
    if (hwloc_bitmap_weight(nodes) != 1 || job->floating)
        return MPOL_DEFAULT;
    /* Unlike the default, this spares the rank the faults of automatic NUMA balancing. */
    int inherited = MPOL_DEFAULT;
    syscall(SYS_get_mempolicy, &inherited, NULL, 0, NULL, 0);
    return inherited == MPOL_DEFAULT ? MPOL_PREFERRED : MPOL_DEFAULT;
}

static void prepare_memory_policy(struct prepared *child)
{
    const struct job *job = &child->exec->jobspec->job;
    hwloc_const_bitmap_t nodes = job->memory_nodes ?: child->exec->mems;
    child->memory_mode = MPOL_DEFAULT;
    if (!nodes || hwloc_bitmap_iszero(nodes))
        return;
    pin_mask_from_set(&child->mems, nodes);
    child->memory_mode = memory_mode(job, nodes);
    /* To prefer no node is to prefer the one that the thread is on, also after a move. */
    if (child->memory_mode == MPOL_PREFERRED && !job->memory_nodes && !job->no_move)
        memset(child->mems.words, 0, child->mems.size);
}

/* The head's limits, within this host's hard ones. Verbs need all the locked memory there is. */
static void prepare_limits(struct prepared *child)
{
    for (unsigned resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit *limit = &child->limits[resource],
                      wanted = child->exec->jobspec->limits[resource];
        getrlimit(resource, limit);
        if (resource == RLIMIT_MEMLOCK)
            wanted = (struct rlimit){RLIM_INFINITY, RLIM_INFINITY};
        limit->rlim_max = MIN(limit->rlim_max, wanted.rlim_max);
        limit->rlim_cur = MIN(limit->rlim_max, wanted.rlim_cur);
    }
}

static void report_failure(const struct prepared *child, const struct uplink *up)
{
    const char *name = child->exec->program->segment->argv.items[0];
    const char *reason = strerror(child->error);
    if (child->failed->what)
        uplink_fail(up, FAILURE_OF_HOST, EXIT_LAUNCHER, "cannot start '%s', failing to %s: %s; %s",
                    name, child->failed->what, reason, child->failed->cure);
    else if (child->error == ENOENT && access(child->exec->program->file, F_OK) < 0)
        uplink_fail(up, FAILURE_OF_HOST, EXIT_NOT_FOUND,
                    "program '%s' has been removed since the job was submitted; keep it until its "
                    "ranks have started",
                    name);
    else if (child->error == ENOENT)
        uplink_fail(
            up, FAILURE_OF_HOST, EXIT_NOT_FOUND,
            "the interpreter of '%s' was not found; check its #! line, which must not end in "
            "a carriage return",
            name);
    else if (child->error == ENOEXEC)
        uplink_fail(up, FAILURE_OF_HOST, EXIT_NOT_EXECUTABLE,
                    "cannot execute '%s': %s; it is damaged or for another kind of machine, so "
                    "build it again",
                    name, reason);
    else
        uplink_fail(up, FAILURE_OF_HOST, EXIT_NOT_EXECUTABLE, "cannot execute '%s': %s", name,
                    reason);
}

static pid_t start_child(struct prepared *child)
{
    if (child->exec->guard)
        return guard_start(child->exec->guard, run_child, child);
    /* NOLINTBEGIN(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork): posix_spawn() cannot bind */
    pid_t pid = vfork();
    if (pid == 0)
        _exit(run_child(child));
    /* NOLINTEND(clang-analyzer-*.vfork,clang-analyzer-unix.Vfork) */
    return pid;
}

static void prepare(struct prepared *child, const struct exec *exec)
{
    child->exec = exec;
    child->join = NULL;
    child->stack = NULL;
    child->may_be_script = false;
    child->failed = NULL;
    if (exec->cpus)
        pin_mask_from_set(&child->cpus, exec->cpus);
    prepare_memory_policy(child);
    prepare_limits(child);
}

/* By the rule of shells. */
static bool is_binary(const char *path)
{
    char start[80];
    ssize_t length = pin_read_text(AT_FDCWD, path, start, sizeof start);
    return length > 0 && (strncmp(start, ELFMAG, SELFMAG) == 0 ||
                          (!strchr(start, '\n') && strlen(start) < (size_t)length));
}

static int start_alone(struct exec *exec, const struct uplink *up)
{
    struct prepared child;
    prepare(&child, exec);
    child.may_be_script = !is_binary(exec->program->file);
    child.join = join_prepare(exec->ask);

    pid_t pid = start_child(&child);
    if (pid < 0) {
        uplink_fail(up, FAILURE_OF_HOST, EXIT_LAUNCHER, "cannot start a rank: %s; see 'ulimit -u'",
                    strerror(errno));
    } else if (child.failed) {
        waitpid(pid, NULL, 0);
        report_failure(&child, up);
    } else {
        exec->pid = pid;
    }
    join_finish(child.join, exec->ask);
    return exec->pid ? 0 : -1;
}

/* As vfork() does for one child, this returns when each has called exec or has exited: that is when
 * the last of them closes the pipe. The agent must change none of their memory until then. */
static void clone_all(struct prepared children[], struct exec execs[], size_t count)
{
    int done[2];
    if (pipe2(done, O_CLOEXEC) < 0)
        return;
    for (size_t i = 0; i < count; i++) {
        char *stack = children[i].stack;
        pid_t pid =
            stack ? clone(run_child, stack + STACK_BYTES, CLONE_VM | SIGCHLD, &children[i]) : 0;
        execs[i].pid = MAX(pid, 0);
    }
    close(done[1]);
    while (read(done[0], &(char){0}, 1) != 0)
        continue;
    close(done[0]);
}

/* With vfork(), each start would wait for its child to get a turn on the CPU that it has bound
 * itself to. These children share errno, so one that fails is left for start_alone() to explain. */
static void start_together(struct exec execs[], size_t count)
{
    struct prepared *children = must(reallocarray(NULL, count, sizeof *children));
    for (size_t i = 0; i < count; i++) {
        prepare(&children[i], &execs[i]);
        if (!execs[i].guard && !join_is_wanted(execs[i].ask))
            children[i].stack = must(malloc(STACK_BYTES));
    }
    clone_all(children, execs, count);
    for (size_t i = 0; i < count; i++) {
        if (children[i].failed) {
            waitpid(execs[i].pid, NULL, 0);
            execs[i].pid = 0;
        }
        free(children[i].stack);
    }
    free(children);
}

/* Valgrind aborts a program whose clone() makes neither a thread nor what fork() or vfork() do. */
static bool is_under_valgrind(void)
{
    return strstr(getenv("LD_PRELOAD") ?: "", "/vgpreload_");
}

int exec_ranks(struct exec execs[], size_t count, const struct uplink *up)
{
    if (count > 1 && !is_under_valgrind())
        start_together(execs, count);
    for (size_t i = 0; i < count; i++) {
        if (!execs[i].pid && start_alone(&execs[i], up) < 0)
            return -1;
    }
    return 0;
}

void exec_refuse_descriptors(const struct uplink *up)
{
    uplink_fail(up, FAILURE_OF_HOST, EXIT_LAUNCHER,
                "cannot connect a rank: %s; raise 'ulimit -Hn' to 64 files, and 8 more a rank",
                strerror(errno));
}
