/* What one request or one user may take of the daemon. A check that fails gives the message for the
 * client. */
#pragma once

#include "daemon/node/node.h"

/* Whether there are descriptors for one more than so many connections. */
bool limits_allow_accepting(const struct config *config, size_t all);

/* For one more connection of a user who has `own` out of `all`. */
int limits_check_connection(const struct config *config, uid_t uid, size_t own, size_t all,
                            struct pin_error *err);

/* `bytes` is all that is buffered for the user, of requests and of replies. */
int limits_check_buffered(const struct config *config, uid_t uid, size_t bytes,
                          struct pin_error *err);

/* For a request, or the start of one. */
int limits_check_length(size_t length, struct pin_error *err);

/* For a request that is about to be parsed. */
int limits_check_structure(const char *line, size_t length, struct pin_error *err);

/* For a claim that is about to enter the ledger, and one that is about to run. */
int limits_check_claim(const struct node *node, const struct claim *claim, struct pin_error *err);
int limits_check_ranks(const struct node *node, const struct claim *claim, struct pin_error *err);
