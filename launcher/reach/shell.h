/* Starting an agent through a command that carries its stdin and stdout: ssh or rsh. */
#pragma once

#include "launcher/reach/shell_errors.h"
#include "launcher/reach/start.h"

struct shell_command {
    struct strings argv; /* up to the command for the other host */
    bool keeps_words;    /* no shell there will split that command again */
    struct strings env;
    const struct cure *cures;
};

/* Completes the command, so that it runs pinrun with this one argument. */
void shell_add_pinrun(struct shell_command *command, const char *agent, const char *role);

/* Logs in to the host, and tries again after a temporary fault, until the connect timeout.
 * The settings must outlive the result. */
struct shell *shell_start(struct event_base *base, const struct start_settings *settings,
                          const char *host, const struct start_calls *calls, void *context);

pid_t shell_pid(const struct shell *shell); /* 0 between two tries, or on a reused connection */

/* Passes on what has come on its stderr. */
void shell_read_errors(struct shell *shell);

/* Asks it to end. */
void shell_terminate(struct shell *shell);

/* Lets a connected shell end by itself until `deadline`, and then kills it. Accepts NULL. */
void shell_destroy(struct shell *shell, int64_t deadline);

/* The word in single quotes, as the Bourne shells, csh and fish all read back unchanged. */
char *shell_quote(const char *word);
