/* Starts agents on other hosts. In a batch job the batch system does that, so that its accounting
 * and its signals reach them. Elsewhere, and where it cannot, the remote shell does. */
#pragma once

#include "launcher/reach/shell.h"

/* How a batch system starts agents. It has either `command`, or `start` and `cancel`. */
struct batch_starter {
    const char *name;
    /* Returns the `state` for the other calls, or NULL if the remote shell must be used. */
    void *(*create)(struct event_base *base, const struct start_settings *settings);
    void (*destroy)(void *state);

    /* A command that runs a program on the host, and carries its stdin and stdout. */
    struct shell_command (*command)(void *state, const char *host);

    /* Returns a task. `host` lasts until cancel(), after which no call is made. `unavailable` is
     * called instead of `calls` if the remote shell should be tried for this host. */
    void *(*start)(void *state, const char *host, const struct start_calls *calls,
                   void (*unavailable)(void *context, const char *why), void *context);
    void (*cancel)(void *task);
};

/* The settings must outlive the result, and the result its attempts. */
struct starters *starters_create(struct event_base *base, const struct start_settings *settings);
void starters_destroy(struct starters *starters);

/* Whether agents are started by the remote shell, so that one can start further ones. */
bool starters_use_shell(const struct starters *starters);

struct attempt *attempt_begin(struct starters *starters, const char *host,
                              const struct start_calls *calls, void *context);

/* An attempt may have a child, such as ssh, that carries its link. These all accept NULL. */

bool attempt_has_process(const struct attempt *attempt, pid_t pid);
void attempt_read_errors(const struct attempt *attempt); /* passes on the child's stderr so far */
void attempt_terminate(const struct attempt *attempt);   /* sends the child SIGTERM */

/* Lets the child end by itself until `deadline`, kills it, and frees the attempt. */
void attempt_end(struct attempt *attempt, int64_t deadline);
