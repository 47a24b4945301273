/* One command of the batch system that starts a task on each of many hosts. Only the head runs one.
 * The tasks call its port with one ticket, which works until all have. Each then waits for the
 * invitation of its parent in the tree, and becomes an agent. */
#pragma once

#include "launcher/reach/start.h"

/* All of it must outlive the step. */
struct step_settings {
    struct event_base *base;
    const struct start_settings *start; /* with the batch starter */
    void *batch_state;
    struct callback_port *port;
    const struct invitation_calls *calls;
    /* If the head has an agent, which is no task, the step has an idle task on that host, so that
     * it spans all hosts. This gets that task's step_variables before any agent is invited. Or
     * NULL. */
    struct strings *variables;
};

struct step *step_start(const struct step_settings *settings, const struct strings *hosts);

/* Copies the invitation. Returns false if the step has no task left for that host. */
bool step_invite(struct step *step, const struct invitation *invitation);

pid_t step_pid(const struct step *step);

/* Lets the command end by itself until `deadline`, and then kills it. */
void step_destroy(struct step *step, int64_t deadline);

/* Whether the names are equal but for a domain, or a suffix such as "-ib" on one of them. */
bool host_is_alias(const char *one, const char *other);
