#include "launcher/agent/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/agent/stacks/rank_stacks.h"
#include "launcher/agent/stacks/tracer.h"
#include "launcher/job/tools.h"
#include "launcher/reach/cleanup.h"
#include "launcher/util/exit.h"
#include "launcher/util/proctree.h"
#include "launcher/util/signals.h"

enum {
    LINGER_MS = 250,  /* for a filter that a signal has not reached, to pass on its last lines */
    NOTICE_MS = 2000, /* of waiting for the output to close, before the user is told why */
    RECHECK_MS = 100, /* no event tells that a process has let go of the head's terminal */
    MIN_RESUME_MS = 50,
    MAX_RESUME_MS = 1600,
};

/* A number that no child of this process has as its group may be a stranger's by now. */
static bool has_members(pid_t group)
{
    return group > 0 &&
           waitid(P_PGID, (id_t)group, &(siginfo_t){0}, WEXITED | WNOHANG | WNOWAIT) == 0;
}

/* A signal that is a message for the program would only kill the filter that outlives it. */
static void signal_groups(const struct supervisor *supervisor, int signal)
{
    bool is_for_all = signal_ends_job(signal) || signal == SIGTSTP || signal == SIGCONT;
    for (size_t i = 0; i < supervisor->nranks; i++) {
        pid_t pid = supervisor->pids[i], group = supervisor->groups[i];
        if (pid == 0 && !(is_for_all && has_members(group)))
            continue;
        if (i == supervisor->terminal_owner) {
            rank_terminal_signal(supervisor->terminal, group, signal);
            continue;
        }
        kill(-group, signal);
        if (pid > 0 && getpgid(pid) != group)
            kill(pid, signal);
    }
}

static void continue_if_stopped(void *context, pid_t process, pid_t thread)
{
    (void)context;
    if (process == thread && proctree_is_stopped(process))
        kill(process, SIGCONT);
}

/* SIGCONT to a group misses a process that SIGTSTP met in fork() or as it left the group, and one
 * whose handler had yet to stop it, such as a nested pinrun. At a terminal, stops are the user's.
 */
static void on_resume(void *context)
{
    struct supervisor *supervisor = context;
    for (size_t i = 0; i < supervisor->nranks; i++) {
        if (supervisor->pids[i] > 0 && i != supervisor->terminal_owner)
            pin_proc_walk(supervisor->pids[i], continue_if_stopped, NULL);
    }
    if ((supervisor->resume_ms *= 2) <= MAX_RESUME_MS)
        timer_start(supervisor->resume, supervisor->resume_ms);
}

static struct leftovers find_leftovers(const struct supervisor *supervisor)
{
    return leftovers_find(supervisor->pids, supervisor->nranks, supervisor->tree);
}

static bool has_leftovers(const struct supervisor *supervisor)
{
    struct leftovers found = find_leftovers(supervisor);
    free(found.pids);
    return found.count > 0;
}

static bool is_terminal_held(const struct supervisor *supervisor)
{
    if (!supervisor->terminal)
        return false;
    struct leftovers found = find_leftovers(supervisor);
    bool is_held = false;
    for (size_t i = 0; !is_held && i < found.count; i++)
        is_held = rank_terminal_has_writer(supervisor->terminal, found.pids[i]);
    free(found.pids);
    return is_held;
}

static bool is_output_closed(const struct supervisor *supervisor)
{
    return streams_are_closed(supervisor->streams) && !is_terminal_held(supervisor);
}

static void name_what_is_ended(struct supervisor *supervisor)
{
    if (supervisor->has_named_leftovers)
        return;
    struct leftovers found = find_leftovers(supervisor);
    char *names = leftovers_name(&found);
    if (names)
        uplink_note(supervisor->cores->up, "ending what %s left running on %s: %s",
                    supervisor->subject, supervisor->cores->up->name, names);
    supervisor->has_named_leftovers = names != NULL;
    free(names);
    free(found.pids);
}

static void on_notice(void *context)
{
    struct supervisor *supervisor = context;
    struct leftovers found = find_leftovers(supervisor);
    leftovers_keep_writers(&found, supervisor->streams, supervisor->terminal);
    char *names = leftovers_name(&found);
    if (names)
        uplink_note(supervisor->cores->up,
                    "waiting for what holds the output of %s on %s: %s; to let it live on instead, "
                    "redirect its stdout and stderr",
                    supervisor->subject, supervisor->cores->up->name, names);
    free(names);
    free(found.pids);
}

static void conclude(void *context)
{
    struct supervisor *supervisor = context;
    supervisor->is_over = true;
    event_del(supervisor->linger);
    event_del(supervisor->notice);
    bool may_live_on =
        supervisor->phase == SUPERVISOR_WORKING &&
        !(supervisor->terminal && rank_terminal_hides_leftovers(supervisor->terminal));
    supervisor->calls->over(supervisor->context, may_live_on && has_leftovers(supervisor));
}

/* A wrapper script dies of SIGTERM at once, while its solver may have a checkpoint to write. */
static bool have_exited(struct supervisor *supervisor)
{
    if (supervisor->nrunning > 0)
        return false;
    for (size_t i = 0; supervisor->phase == SUPERVISOR_TERMINATING && i < supervisor->nranks; i++) {
        if (has_members(supervisor->groups[i]))
            return false;
    }
    return true;
}

static void on_change(void *context)
{
    struct supervisor *supervisor = context;
    if (supervisor->phase == SUPERVISOR_IDLE || supervisor->is_over || !have_exited(supervisor))
        return;
    if (is_output_closed(supervisor)) {
        conclude(supervisor);
        return;
    }
    if (streams_are_closed(supervisor->streams))
        timer_start(supervisor->changed, RECHECK_MS);
    if (supervisor->phase != SUPERVISOR_WORKING &&
        !event_pending(supervisor->linger, EV_TIMEOUT, NULL))
        timer_start(supervisor->linger, LINGER_MS);
}

static enum supervisor_phase phase_after(int signal)
{
    if (signal == SIGKILL)
        return SUPERVISOR_KILLED;
    if (signal == SIGTERM || signal == SIGHUP)
        return SUPERVISOR_TERMINATING;
    return signal_ends_job(signal) ? SUPERVISOR_INTERRUPTED : SUPERVISOR_WORKING;
}

/* A wrapper may die of a signal to the head's group before the head has passed that on. */
static void on_terminal_exit(struct supervisor *supervisor, int status)
{
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (signal_ends_job(signal) && rank_terminal_expects(supervisor->terminal, signal))
        supervisor->phase = MAX(supervisor->phase, phase_after(signal));
    rank_terminal_on_exit(supervisor->terminal, status);
}

static void reap(struct supervisor *supervisor, size_t local_rank)
{
    int status = 0;
    struct rusage used = {0};
    if (supervisor->calls->exiting)
        supervisor->calls->exiting(supervisor->context, local_rank);
    wait4(supervisor->pids[local_rank], &status, 0, &used);
    supervisor->pids[local_rank] = 0;
    if (--supervisor->nrunning == 0 && supervisor->phase == SUPERVISOR_WORKING)
        timer_start(supervisor->notice, NOTICE_MS);
    streams_catch_up(supervisor->streams, local_rank);
    if (local_rank == supervisor->terminal_owner)
        on_terminal_exit(supervisor, status);
    supervisor->calls->exited(supervisor->context, local_rank, status, &used);
}

/* It stays in /proc until it is waited for again. */
static bool peek_at_child(siginfo_t *child)
{
    child->si_pid = 0;
    return waitid(P_ALL, 0, child, WEXITED | WSTOPPED | WNOHANG | WNOWAIT) == 0 &&
           child->si_pid > 0;
}

static void note_stop(struct supervisor *supervisor, size_t local_rank, const siginfo_t *child)
{
    int signal = tracer_stop_signal(child);
    if (local_rank != supervisor->terminal_owner) {
        if (signal == SIGTTIN || signal == SIGTTOU)
            supervisor->calls->wants_terminal(supervisor->context, local_rank);
    } else if (signal) {
        rank_terminal_on_stop(supervisor->terminal);
    }
}

static void on_child(void *context)
{
    struct supervisor *supervisor = context;
    for (siginfo_t child; peek_at_child(&child);) {
        size_t i = 0;
        while (i < supervisor->nranks && supervisor->pids[i] != child.si_pid)
            i++;
        bool is_rank = i < supervisor->nranks;
        bool stopped = child.si_code == CLD_STOPPED || child.si_code == CLD_TRAPPED;
        if (is_rank && stopped)
            note_stop(supervisor, i, &child);
        if (is_rank && !stopped)
            reap(supervisor, i);
        else
            waitid(P_PID, (id_t)child.si_pid, &child, (stopped ? WSTOPPED : WEXITED) | WNOHANG);
        tracer_on_wait(&child);
    }
    on_change(supervisor);
}

void supervisor_init(struct supervisor *supervisor)
{
    const struct cores *cores = supervisor->cores;
    supervisor->pids = xcalloc(supervisor->nranks, sizeof *supervisor->pids);
    supervisor->groups = xcalloc(supervisor->nranks, sizeof *supervisor->groups);
    supervisor->kill_sockets = xcalloc(supervisor->nranks, sizeof *supervisor->kill_sockets);
    for (size_t i = 0; i < supervisor->nranks; i++)
        supervisor->kill_sockets[i][0] = supervisor->kill_sockets[i][1] = -1;
    supervisor->terminal_owner = SIZE_MAX;
    supervisor->changed = timer_new(cores->base, on_change, supervisor);
    supervisor->linger = timer_new(cores->base, conclude, supervisor);
    supervisor->notice = timer_new(cores->base, on_notice, supervisor);
    supervisor->resume = timer_new(cores->base, on_resume, supervisor);
    supervisor->streams =
        streams_create(cores->base, cores->jobspec, supervisor->pids, supervisor->nranks,
                       supervisor->shows_prompts, cores->up, supervisor->changed);
    /* Only now: a daemon that was started for the claim must not become this process's child. */
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    event_add(watch_new(cores->base, SIGCHLD, EV_SIGNAL, on_child, supervisor), NULL);
}

void supervisor_begin(struct supervisor *supervisor)
{
    supervisor->phase = SUPERVISOR_WORKING;
    supervisor->is_over = supervisor->has_named_leftovers = false;
    event_active(supervisor->changed, EV_TIMEOUT, 0);
}

/* A process can have one tracer, and a tool may want to be it. */
static bool is_to_be_traced(const struct job *job, int rank)
{
    if (!rank_stacks_are_followed())
        return false;
    struct strings tool = tools_command(&job->tools, rank);
    bool has_tool = tool.count > 0;
    strings_clear(&tool);
    return !has_tool;
}

static bool has_terminal(const struct supervisor *supervisor, const struct exec *exec)
{
    return supervisor->terminal && supervisor->terminal->rank == exec->rank;
}

static int connect_rank(struct supervisor *supervisor, struct exec *exec)
{
    const struct uplink *up = supervisor->cores->up;
    if (has_terminal(supervisor, exec) &&
        rank_terminal_connect(supervisor->terminal, supervisor->streams, exec) < 0) {
        uplink_fail(up, FAILURE_OF_HOST, EXIT_LAUNCHER,
                    "cannot open a terminal for rank %d: %s; check that /dev/pts is mounted, or "
                    "run it without one",
                    exec->rank, strerror(errno));
        return -1;
    }
    int *kill_socket = supervisor->kill_sockets[exec->local_rank];
    if (streams_open(supervisor->streams, exec->local_rank, exec->rank, exec->pty, exec->stdio) <
            0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, kill_socket) < 0) {
        exec_refuse_descriptors(up);
        return -1;
    }
    exec->is_traced = is_to_be_traced(&exec->jobspec->job, exec->rank);
    exec->kill_socket = kill_socket[1];
    exec->ask = &supervisor->cores->ask;
    exec->claim = supervisor->cores->ask.reply.fds;
    return 0;
}

static void add_rank(struct supervisor *supervisor, const struct exec *exec)
{
    supervisor->pids[exec->local_rank] = exec->pid;
    supervisor->groups[exec->local_rank] = exec->group ?: exec->pid;
    if (has_terminal(supervisor, exec)) {
        supervisor->terminal_owner = exec->local_rank;
        supervisor->terminal->pid = exec->pid;
    }
    supervisor->nrunning++;
    if (exec->is_traced)
        rank_stacks_follow(exec->pid);
}

int supervisor_start(struct supervisor *supervisor, struct exec execs[], size_t count)
{
    int result = 0;
    for (size_t i = 0; result == 0 && i < count; i++)
        result = connect_rank(supervisor, &execs[i]);
    if (result == 0)
        result = exec_ranks(execs, count, supervisor->cores->up);
    for (struct exec *exec = execs; exec < execs + count; exec++) {
        for (size_t i = 0; i < PIN_COUNT(exec->stdio); i++)
            pin_close(&exec->stdio[i]);
        if (exec->pid)
            add_rank(supervisor, exec);
        else if (exec->guard)
            rank_terminal_close(supervisor->terminal);
    }
    return result;
}

void supervisor_signal(struct supervisor *supervisor, int signal)
{
    if (supervisor->phase == SUPERVISOR_IDLE)
        return;
    if (supervisor->phase == SUPERVISOR_WORKING && signal_ends_job(signal)) {
        event_del(supervisor->notice);
        name_what_is_ended(supervisor);
    }
    signal_groups(supervisor, signal);
    if (supervisor->terminal && (signal == SIGTSTP || signal == SIGCONT))
        supervisor->terminal->is_suspended = signal == SIGTSTP;
    if (signal == SIGTSTP)
        event_del(supervisor->resume);
    if (signal == SIGCONT)
        timer_start(supervisor->resume, supervisor->resume_ms = MIN_RESUME_MS);
    supervisor->phase = MAX(supervisor->phase, phase_after(signal));
    on_change(supervisor);
}

bool supervisor_awaits_output(const struct supervisor *supervisor)
{
    return supervisor->phase == SUPERVISOR_WORKING && supervisor->nrunning == 0 &&
           !is_output_closed(supervisor);
}

/* The ranks' end is disarmed first, or closing this one would kill their group. */
static void let_go(struct supervisor *supervisor)
{
    for (size_t i = 0; i < supervisor->nranks; i++) {
        int *kill_socket = supervisor->kill_sockets[i];
        if (kill_socket[1] >= 0)
            fcntl(kill_socket[1], F_SETFL, 0);
        pin_close(&kill_socket[1]);
        pin_close(&kill_socket[0]);
        supervisor->pids[i] = supervisor->groups[i] = 0;
    }
    supervisor->nrunning = 0;
    supervisor->phase = SUPERVISOR_IDLE;
    event_del(supervisor->linger);
    event_del(supervisor->notice);
    event_del(supervisor->resume);
    streams_finish(supervisor->streams);
    if (supervisor->terminal)
        rank_terminal_close(supervisor->terminal);
}

void supervisor_kill(struct supervisor *supervisor)
{
    if (supervisor->phase == SUPERVISOR_IDLE)
        return;
    if (supervisor->phase != SUPERVISOR_KILLED) /* or they may be dying of that */
        name_what_is_ended(supervisor);
    signal_groups(supervisor, SIGKILL);
    rank_stacks_stop();
    if (supervisor->terminal) /* or each such job would end with a search of /proc */
        guard_dismiss(&supervisor->terminal->guard);
    cleanup_kill(supervisor->tree);
    if (supervisor->terminal && supervisor->terminal->pid)
        rank_terminal_restore(supervisor->terminal);
    let_go(supervisor);
}

void supervisor_disown(struct supervisor *supervisor)
{
    struct cores *cores = supervisor->cores;
    rank_stacks_stop();
    struct leftovers found = find_leftovers(supervisor);
    const struct pin_placement *placement = cores_placement(cores);
    /* A launch among them has cut a claim of its own from this one, and keeps those cores. */
    if (found.count > 0 && placement && pin_ask_end(&cores->ask) == 0 && cores_binding(cores))
        leftovers_unbind(&found, placement->cpus, cores->part->request.allowed);
    free(found.pids);
    let_go(supervisor);
}
