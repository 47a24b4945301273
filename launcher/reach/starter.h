/* Starts agents on other hosts. In a batch job the batch system does that, so that its accounting
 * and its signals reach them. Elsewhere, and where it cannot, the remote shell does. */
#pragma once

#include "launcher/reach/attempt.h"
#include "launcher/reach/shell.h"

/* How a batch system starts agents. It has either `step` or `spawn`. The agents call back over TCP
 * to their parents in the tree, which send invitations for them to the head. */
struct batch_starter {
    const char *name;
    /* Returns the `state` for the other calls, or NULL if the remote shell must be used. */
    void *(*create)(struct event_base *base, const struct start_settings *settings);
    void (*destroy)(void *state);

    /* A command that runs a program once on each host, with the command's environment. */
    struct shell_command (*step)(void *state, const struct strings *hosts);
    struct port_range (*ports)(void); /* optional: where its own command would listen */
    bool is_optional; /* MPI libraries often use ssh there, so that serves where the step fails */
    /* Its tasks' variables. All are optional. */
    const char *host_variable;    /* names the task's host, as the job's list of hosts does */
    const char *address_variable; /* by which the task can reach the command's host */
    const char *step_variables;   /* an extended pattern: those that ranks on every host need */

    /* Starts pinrun CALLBACK_OPTION with this invitation, which it must copy. `calls` lasts. */
    void (*spawn)(void *state, const struct invitation *invitation,
                  const struct invitation_calls *calls);
    bool (*has_process)(void *state, pid_t pid); /* optional: a child that must last for that */
};

/* The settings must outlive the result, and the result its attempts. */
struct starters *starters_create(struct event_base *base, const struct start_settings *settings,
                                 struct invitation_calls calls);

/* Lets the batch system's commands end by themselves until `deadline`. */
void starters_destroy(struct starters *starters, int64_t deadline);

/* The batch system's name if it starts the agents, or NULL for the remote shell. */
const char *starters_inviter(const struct starters *starters);

/* Known from the first starters_expect() on. */
struct port_range starters_ports(const struct starters *starters);

/* For the head: these hosts are about to be invited. `with_own` is whether it has an agent too. */
void starters_expect(struct starters *starters, const struct strings *hosts, bool with_own);
void starters_invite(struct starters *starters, const struct invitation *invitation);

/* What the head's own ranks need of a step's environment. It is complete once an agent has called.
 */
const struct strings *starters_variables(const struct starters *starters);

bool starters_have_process(const struct starters *starters, pid_t pid);

struct attempt *attempt_begin(struct starters *starters, const char *host,
                              const struct start_calls *calls, void *context);
