/* Starts agents on other hosts. In a batch job that is left to the batch system, so that its
 * deletion and accounting reach them; elsewhere, and where it cannot, to the remote shell. */
#ifndef PINRUN_STARTER_H
#define PINRUN_STARTER_H

#include "launcher/reach/start.h"

struct starters;
struct attempt;

/* The settings must outlive the result, and the result its attempts. */
struct starters *starters_create(struct event_base *base, const struct start_settings *settings);
void starters_destroy(struct starters *starters);

/* Whether an agent can start further ones in the same way. */
bool starters_can_relay(const struct starters *starters);

struct attempt *attempt_begin(struct starters *starters, const char *host,
                              const struct start_calls *calls, void *context);

/* Whether this child of the caller carries the attempt's link. */
bool attempt_has_process(const struct attempt *attempt, pid_t pid);

/* Passes on what such a child has said by now. Accepts NULL. */
void attempt_catch_up(const struct attempt *attempt);

/* Asks such a child to hang up now. Accepts NULL. */
void attempt_dismiss(const struct attempt *attempt);

/* Lets such a child end by itself until `deadline`, and then kills it. Accepts NULL. */
void attempt_end(struct attempt *attempt, int64_t deadline);

#endif
