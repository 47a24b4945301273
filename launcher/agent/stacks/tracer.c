#include "launcher/agent/stacks/tracer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "launcher/agent/stacks/registers.h"
#include "launcher/util/alloc.h"
#include "launcher/util/proctree.h"
#include "launcher/util/signals.h"

enum { DETACH_MS = 1000 }; /* a thread in uninterruptible sleep cannot be detached */

struct hold {
    pid_t thread;
    unsigned users;
    int trap; /* as waitid() gave it: a signal, and above it an event; 0 until it has stopped */
};

static struct {
    struct hold *holds;
    size_t nholds;
    crash_handler *on_crash; /* NULL unless ranks are followed */
    bool has_traced;
} tracer;

static long trace(enum __ptrace_request request, pid_t thread, long data)
{
    return ptrace(request, thread, NULL, data);
}

/* A field of /proc/PID/status, or 0. */
static unsigned long long status_field(pid_t thread, const char *name, int base)
{
    char text[8192];
    pin_read_textf(text, sizeof text, "/proc/%d/status", thread);
    const char *field = strstr(text, name);
    return field ? strtoull(field + strlen(name), NULL, base) : 0;
}

static pid_t tracer_of(pid_t thread)
{
    return (pid_t)status_field(thread, "\nTracerPid:", 10);
}

static struct hold *find_hold(pid_t thread)
{
    for (size_t i = tracer.nholds; i-- > 0;) {
        if (tracer.holds[i].thread == thread)
            return &tracer.holds[i];
    }
    return NULL;
}

static bool is_group_stop(int trap)
{
    return trap >> 8 == PTRACE_EVENT_STOP && (trap & 0xff) != SIGTRAP;
}

/* A trap without an event has taken a signal, which must be given back. */
static void resume(pid_t thread, int trap)
{
    int signal = trap >> 8 ? 0 : trap;
    registers_restart_call(thread);
    if (!tracer.on_crash)
        trace(PTRACE_DETACH, thread, signal);
    else
        trace(is_group_stop(trap) ? PTRACE_LISTEN : PTRACE_CONT, thread, signal);
}

/* The first try succeeds for a thread that is traced already. */
static int interrupt(pid_t thread)
{
    tracer.has_traced = true;
    if (trace(PTRACE_INTERRUPT, thread, 0) == 0)
        return 0;
    return trace(PTRACE_SEIZE, thread, 0) < 0 || trace(PTRACE_INTERRUPT, thread, 0) < 0 ? errno : 0;
}

/* Without users. */
static struct hold *add_hold(pid_t thread)
{
    tracer.holds = xgrow(tracer.holds, tracer.nholds, sizeof *tracer.holds);
    tracer.holds[tracer.nholds] = (struct hold){.thread = thread};
    return &tracer.holds[tracer.nholds++];
}

int tracer_hold(pid_t thread)
{
    struct hold *hold = find_hold(thread);
    int problem = hold ? 0 : interrupt(thread);
    if (!problem)
        (hold ?: add_hold(thread))->users++;
    return problem;
}

bool tracer_has_stopped(pid_t thread)
{
    const struct hold *hold = find_hold(thread);
    return hold && hold->trap;
}

bool tracer_was_stopped(pid_t thread)
{
    const struct hold *hold = find_hold(thread);
    return hold && is_group_stop(hold->trap);
}

/* One that has yet to stop is resumed when it does. */
void tracer_release(pid_t thread)
{
    struct hold *hold = find_hold(thread);
    if (!hold || --hold->users > 0)
        return;
    if (hold->trap)
        resume(thread, hold->trap);
    *hold = tracer.holds[--tracer.nholds];
}

/* A handler may mend the fault, as Java's does. Those that only report it raise it again. */
static bool is_fatal(pid_t thread, int trap)
{
    if (!signal_is_crash(trap))
        return false;
    unsigned long long spared =
        status_field(thread, "\nSigCgt:", 16) | status_field(thread, "\nSigIgn:", 16);
    return !(spared >> (trap - 1) & 1);
}

void tracer_on_wait(const siginfo_t *child)
{
    if (!tracer.has_traced || child->si_pid == 0 || child->si_code != CLD_TRAPPED)
        return;
    pid_t thread = child->si_pid;
    struct hold *hold = find_hold(thread) ?: add_hold(thread);
    hold->users++;
    hold->trap = child->si_status;
    if (tracer.on_crash && is_fatal(thread, child->si_status))
        tracer.on_crash(thread, child->si_status);
    tracer_release(thread);
}

/* A followed child's SIGSTOP may be that of tracer_follow(). */
int tracer_stop_signal(const siginfo_t *child)
{
    int signal = child->si_status & 0xff;
    bool is_followed_stop = tracer.on_crash && is_group_stop(child->si_status) && signal != SIGSTOP;
    return child->si_code == CLD_STOPPED || is_followed_stop ? signal : 0;
}

/* Only a seized thread can be interrupted, or left stopped by Ctrl-Z. So the child is let go and
 * seized anew, under a SIGSTOP that keeps it from running meanwhile. */
int tracer_follow(pid_t child, crash_handler *on_crash)
{
    if (tracer_of(child) != getpid())
        return EPERM;
    tracer.on_crash = on_crash;
    tracer.has_traced = true;
    while (waitid(P_PID, (id_t)child, &(siginfo_t){0}, WEXITED | WSTOPPED | WNOWAIT) < 0 &&
           errno == EINTR)
        continue;
    trace(PTRACE_DETACH, child, SIGSTOP);
    long options = PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
    int problem = trace(PTRACE_SEIZE, child, options) < 0 ? errno : 0;
    kill(child, SIGCONT);
    return problem;
}

bool tracer_is_followed(void)
{
    pid_t other = tracer_of(getpid());
    return other && proctree_is_pinrun(other);
}

static void detach(void *is_any_left, pid_t process, pid_t thread)
{
    (void)process;
    if (trace(PTRACE_INTERRUPT, thread, 0) < 0)
        return;
    siginfo_t child = {0};
    waitid(P_PID, (id_t)thread, &child, WEXITED | WSTOPPED | WNOHANG);
    tracer_on_wait(&child);
    *(bool *)is_any_left = true;
}

void tracer_detach_all(void)
{
    tracer.on_crash = NULL;
    for (int64_t deadline = pin_now() + DETACH_MS; tracer.has_traced && pin_now() < deadline;) {
        bool is_any_left = false;
        pin_proc_walk(getpid(), detach, &is_any_left);
        tracer.has_traced = is_any_left;
        if (is_any_left)
            usleep(1000);
    }
}

char *tracer_explain(pid_t thread, int problem)
{
    struct pin_proc other;
    char scope[8];
    pid_t its_tracer = tracer_of(thread);
    if (its_tracer && pin_proc_read(its_tracer, &other) == 0)
        return xformat("%s traces it already, and a process can have only one tracer; ask that, or "
                       "end it",
                       other.command);
    pin_read_textf(scope, sizeof scope, "/proc/sys/kernel/yama/ptrace_scope");
    if (*scope == '2' || *scope == '3')
        return xformat("ptrace is forbidden, as kernel.yama.ptrace_scope is %c; ask root to set it "
                       "to 1%s",
                       *scope, *scope == '3' ? ", which takes a reboot" : "");
    return xformat("ptrace is forbidden (%s); allow it in the container (--cap-add SYS_PTRACE) or "
                   "security policy, and run no setuid or unreadable program",
                   strerror(problem));
}

pid_t tracer_process_of(pid_t thread)
{
    return (pid_t)status_field(thread, "\nTgid:", 10);
}
