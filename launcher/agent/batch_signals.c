#include "launcher/agent/batch_signals.h"

#include <sys/signalfd.h>
#include <unistd.h>

#include "launcher/util/signals.h"
#include "libpin/sys/env.h"
#include "libpin/sys/proc.h"

/* How far apart the copies of one signal may come. Grid Engine sends the head two. */
enum { HOLD_MS = 500, REMEMBER_MS = 2000 };

enum { MAX_ANCESTORS = 32 };

static const int messages[] = {MESSAGE_SIGNALS};

struct message {
    struct batch_signals *signals;
    int signal;
    struct event *held;  /* pending while the head's copy waits */
    int64_t known_until; /* by pin_now(), after the batch system's copy */
};

struct batch_signals {
    struct message messages[PIN_COUNT(messages)];
    pid_t ancestors[MAX_ANCESTORS];
    size_t nancestors;
    struct event *readable;
    void (*deliver)(void *, int);
    void *context;
};

static struct message *find_message(struct batch_signals *signals, int signal)
{
    for (size_t i = 0; i < PIN_COUNT(messages); i++) {
        if (messages[i] == signal)
            return &signals->messages[i];
    }
    return NULL;
}

static bool is_held(const struct message *message)
{
    return event_pending(message->held, EV_TIMEOUT, NULL);
}

static void release(void *context)
{
    struct message *message = context;
    event_del(message->held);
    message->signals->deliver(message->signals->context, message->signal);
}

/* The daemon that started the job. Anyone else, as with pkill pinrun, may have missed the ranks. */
static bool is_from_batch_system(const struct batch_signals *signals,
                                 const struct signalfd_siginfo *info)
{
    if (info->ssi_code != SI_USER || info->ssi_uid == getuid())
        return false;
    for (size_t i = 0; i < signals->nancestors; i++) {
        if (signals->ancestors[i] == (pid_t)info->ssi_pid)
            return true;
    }
    return false;
}

/* At the start, since the signal itself may kill a shell in between. */
static void note_ancestors(struct batch_signals *signals)
{
    for (pid_t pid = getppid(); pid > 1 && signals->nancestors < MAX_ANCESTORS;
         pid = pin_proc_parent(pid))
        signals->ancestors[signals->nancestors++] = pid;
}

static void on_readable(void *context)
{
    struct batch_signals *signals = context;
    struct signalfd_siginfo info;
    while (read(event_get_fd(signals->readable), &info, sizeof info) == sizeof info) {
        struct message *message = find_message(signals, (int)info.ssi_signo);
        if (!is_from_batch_system(signals, &info))
            continue;
        message->known_until = pin_now() + (is_held(message) ? HOLD_MS : REMEMBER_MS);
        event_del(message->held);
    }
}

struct batch_signals *batch_signals_create(struct event_base *base, void (*deliver)(void *, int),
                                           void *context)
{
    if (!pin_env_is_of_batch_job(environ))
        return NULL;
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < PIN_COUNT(messages); i++)
        sigaddset(&set, messages[i]);
    int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    if (fd < 0)
        return NULL;
    struct batch_signals *signals = xcalloc(1, sizeof *signals);
    *signals =
        (struct batch_signals){.readable = watch_new(base, fd, EV_READ, on_readable, signals),
                               .deliver = deliver,
                               .context = context};
    for (size_t i = 0; i < PIN_COUNT(messages); i++) {
        struct message *message = &signals->messages[i];
        *message =
            (struct message){signals, messages[i], .held = timer_new(base, release, message)};
    }
    note_ancestors(signals);
    event_add(signals->readable, NULL);
    return signals;
}

bool batch_signals_hold(struct batch_signals *signals, int signal)
{
    if (!signals)
        return false;
    struct message *message = find_message(signals, signal);
    if (!message) {
        for (size_t i = 0; i < PIN_COUNT(messages); i++) {
            if (is_held(&signals->messages[i]))
                release(&signals->messages[i]);
        }
        return false;
    }
    if (pin_now() < message->known_until)
        message->known_until = MIN(message->known_until, pin_now() + HOLD_MS);
    else if (!is_held(message))
        timer_start(message->held, HOLD_MS);
    return true;
}
