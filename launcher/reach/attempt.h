/* The start of one agent, from its parent's side: by a remote shell that carries its link, or by an
 * invitation to call back. */
#pragma once

#include "launcher/reach/start.h"

/* All of it must outlive the attempt. */
struct attempt_settings {
    struct event_base *base;
    const struct start_settings *start;
    struct callback_port *port; /* these two are NULL unless agents are invited */
    const char *inviter;
};

struct attempt *attempt_create(struct attempt_settings settings, const char *host,
                               const struct start_calls *calls, void *context);

/* The answer to its invitation, as for invitation_calls.refused. Accepts NULL. */
void attempt_refuse(struct attempt *attempt, const char *why, bool try_shell);

/* An attempt may have a child, such as ssh, that carries its link. These all accept NULL. */

bool attempt_has_process(const struct attempt *attempt, pid_t pid);
void attempt_read_errors(const struct attempt *attempt); /* passes on the child's stderr so far */
void attempt_terminate(const struct attempt *attempt);   /* asks it to end */

/* Lets the child end by itself until `deadline`, kills it, and frees the attempt. */
void attempt_end(struct attempt *attempt, int64_t deadline);
