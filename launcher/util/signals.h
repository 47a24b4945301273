/* What the signals that pinrun passes on mean to a job. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "libpin/client/control.h"

/* These are messages for the program, as for a checkpoint: each rank gets them, and that is all. */
#define MESSAGE_SIGNALS \
    SIGUSR1, SIGUSR2, SIGALRM, SIGURG, SIGXCPU, SIGVTALRM, SIGPROF, SIGPWR, SIGABRT

/* After a rank or a task has failed: the time until SIGTERM, and from then until SIGKILL. */
enum { FAILURE_GRACE_MS = 500, FAILURE_TERM_MS = 2500 };

static inline bool signal_ends_job(int signal)
{
    return pin_signal_ends_job(signal);
}

/* A process that dies of one of these has a stack that is worth seeing. */
static inline bool signal_is_crash(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGABRT ||
           signal == SIGILL;
}

#define HINT_STACK_TRACES "; to see where, run it again with --get-stack-traces"
