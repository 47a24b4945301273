#include "launcher/head/signals.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "launcher/head/terminal.h"
#include "launcher/util/exit.h"
#include "launcher/util/signals.h"

/* timeout(1) signals its command and then its whole group, and means it once. */
enum { ECHO_MS = 20 };

/* The kernel drops SIGTSTP where no shell could continue the process. Without a terminal its sender
 * can, as Grid Engine does with suspend_method SIGTSTP. */
static int stop_signal(void)
{
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    int signal = terminal < 0 && errno == ENXIO ? SIGSTOP : SIGTSTP;
    pin_close(&terminal);
    return signal;
}

static void stop_with_ranks(const struct ending *ending)
{
    terminal_suspend();
    world_trees_signal(ending->world_trees, SIGTSTP);
    world_trees_flush(ending->world_trees);
    struct sigaction handler;
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = SIG_DFL}, &handler);
    raise(stop_signal());
    sigaction(SIGTSTP, &handler, NULL);
    terminal_resume();
    world_trees_signal(ending->world_trees, SIGCONT);
}

static void on_signal(void *context)
{
    struct signals *signals = context;
    int signal = event_get_signal(event_base_get_running_event(event_get_base(signals->events[0])));
    struct ending *ending = signals->ending;
    if (signal == SIGTSTP) {
        stop_with_ranks(ending);
        return;
    }
    if (!signal_ends_job(signal)) {
        world_trees_signal(ending->world_trees, signal);
        return;
    }
    int64_t now = pin_now();
    if (signal == signals->last && now - signals->last_time < ECHO_MS)
        return;
    signals->last = signal;
    signals->last_time = now;
    if (signal == SIGINT && signals->had_interrupt && ending->state.stage < STAGE_OVER)
        ending_kill(ending);
    else
        ending_interrupt(ending, signal, signals->kill_after);
    signals->had_interrupt |= signal == SIGINT;
}

static bool is_ignored(int signal)
{
    struct sigaction action;
    return sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

void signals_init(struct signals *signals, struct event_base *base, struct ending *ending,
                  int64_t kill_after)
{
    static const int caught[] = {SIGINT, SIGTERM, SIGQUIT, SIGHUP, SIGTSTP, MESSAGE_SIGNALS};
    _Static_assert(PIN_COUNT(caught) <= PIN_COUNT(signals->events), "an event for each");
    *signals = (struct signals){.ending = ending, .kill_after = kill_after};
    for (size_t i = 0; i < PIN_COUNT(caught); i++) {
        /* A script's background jobs ignore SIGINT without anyone having asked for that. */
        if ((caught[i] == SIGHUP || caught[i] == SIGTSTP) && is_ignored(caught[i]))
            continue;
        signals->events[i] = watch_new(base, caught[i], EV_SIGNAL, on_signal, signals);
        event_add(signals->events[i], NULL);
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    signal(SIGTTIN, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

void signals_clear(struct signals *signals)
{
    for (size_t i = 0; i < PIN_COUNT(signals->events); i++)
        event_drop(&signals->events[i]);
}

void signals_pass_on_interrupt(const struct signals *signals, int status)
{
    bool at_terminal =
        tcgetpgrp(STDIN_FILENO) == getpgrp() || tcgetpgrp(STDERR_FILENO) == getpgrp();
    bool was_interrupted = signals->had_interrupt || terminal_was_interrupted();
    if (!was_interrupted || status != EXIT_SIGNAL + SIGINT || !at_terminal || getsid(0) == getpid())
        return;
    signal(SIGINT, SIG_DFL);
    raise(SIGINT);
}
