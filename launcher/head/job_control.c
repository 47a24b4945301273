#include "launcher/head/job_control.h"

#include <signal.h>
#include <unistd.h>

#include "launcher/util/tty.h"
#include "libpin/sys/proc.h"

static const int key_signals[] = {SIGINT, SIGQUIT, SIGTSTP};

static struct sigaction own_actions[NSIG]; /* the head's, for those */

/* An editor that suspends itself signals the head, and so does the head on hearing of that stop. */
static volatile sig_atomic_t is_stopping;

/* What the terminal sends has reached the rank too, and is the rank's to act on. */
static void on_key_signal(int signal, siginfo_t *info, void *unused)
{
    (void)unused;
    if (info->si_code == SI_KERNEL || own_actions[signal].sa_handler == SIG_IGN ||
        (signal == SIGTSTP && is_stopping))
        return;
    is_stopping |= signal == SIGTSTP;
    own_actions[signal].sa_handler(signal);
}

void job_control_start(struct job_control *control, int fd, bool keys_end_job)
{
    *control = (struct job_control){.fd = fd};
    const struct sigaction filter = {.sa_sigaction = on_key_signal,
                                     .sa_flags = SA_SIGINFO | SA_RESTART};
    for (size_t i = 0; i < PIN_COUNT(key_signals); i++) {
        int signal = key_signals[i];
        sigaction(signal, keys_end_job && signal != SIGTSTP ? NULL : &filter, &own_actions[signal]);
    }
    /* The rank may give the foreground to another group, and the head still has output to write. */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTTOU);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
}

void job_control_stop(void)
{
    for (size_t i = 0; i < PIN_COUNT(key_signals); i++)
        sigaction(key_signals[i], &own_actions[key_signals[i]], NULL);
}

static bool descends_from_head(pid_t pid)
{
    while (pid > 0 && pid != getpid())
        pid = pin_proc_parent(pid);
    return pid > 0;
}

static void signal_if_in_group(void *signal, pid_t process, pid_t thread)
{
    if (process == thread && process != getpid() && getpgid(process) == getpgrp() &&
        pin_proc_parent(process) != getpid())
        kill(process, *(int *)signal);
}

/* The agent's SIGTSTP could come after the shell's fg, and make an editor suspend itself again. */
void job_control_suspend(struct job_control *control)
{
    pin_proc_walk(getpid(), signal_if_in_group, &(int){SIGTSTP});
    pid_t holder = tcgetpgrp(control->fd);
    if (holder != getpgrp() && descends_from_head(holder))
        control->holder = holder;
}

void job_control_resume(struct job_control *control)
{
    is_stopping = false;
    if (control->holder > 0 && tty_is_foreground(control->fd)) {
        tty_set_foreground(control->fd, control->holder);
        control->holder = 0;
    }
    /* At once, or the agent's report of the stop would still be true, and stop the job again. */
    pin_proc_walk(getpid(), signal_if_in_group, &(int){SIGCONT});
}
