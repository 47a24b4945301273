/* ptrace for the agent: stopping threads for a moment, and following ranks until they crash. Yama
 * lets only an ancestor do that. A process is one tracer, so the state here is global. */
#pragma once

#include <signal.h>

#include "libpin/sys/base.h"

/* Asks a thread to stop, and does not wait for that. Returns 0, or an errno. After 0,
 * tracer_release() must follow; the thread then goes on as it was, or stays stopped if it was. */
int tracer_hold(pid_t thread);
bool tracer_has_stopped(pid_t thread);
bool tracer_was_stopped(pid_t thread); /* already, as by SIGSTOP; known once it has stopped */
void tracer_release(pid_t thread);

/* The thread is about to die of the signal, and waits for as long as the handler holds it. */
typedef void crash_handler(pid_t thread, int signal);

/* Traces a child that called PTRACE_TRACEME before its exec, and all that it starts. Returns 0, or
 * an errno. */
int tracer_follow(pid_t child, crash_handler *on_crash);

/* Whether another pinrun follows this process, and so all that it starts. */
bool tracer_is_followed(void);

/* Takes what waitid() has said of any child or traced thread, without WNOWAIT. */
void tracer_on_wait(const siginfo_t *child);

/* The signal by which job control has stopped a child, whether it is followed or not; or 0. */
int tracer_stop_signal(const siginfo_t *child);

/* Ends all tracing. A blocking wait for a process never ends while its threads are traced. */
void tracer_detach_all(void);

/* Why a thread cannot be traced, and the cure. The caller frees the result. */
char *tracer_explain(pid_t thread, int problem);

pid_t tracer_process_of(pid_t thread); /* or 0 */
