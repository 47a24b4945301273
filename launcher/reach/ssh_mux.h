/* A client of an OpenSSH master's control socket (PROTOCOL.mux in its sources). Unlike ssh, it
 * costs no process, and it can tell a connection that hangs from a login script that is slow. */
#pragma once

#include <sys/un.h>

#include "launcher/util/loop.h"

/* Asks the master to run a command, and waits for no answer. The master has `link` as its stdin and
 * stdout, and `errors` as its stderr, until the command ends or is refused, or the result is
 * closed. Returns -1 if no master listens there. */
int ssh_mux_open(const struct sockaddr_un *master, const char *command, const struct strings *env,
                 int link, int errors);

/* Whether the other host has accepted the session yet. */
bool ssh_mux_is_accepted(int session);

/* Waits until the session is over or `deadline` comes. */
void ssh_mux_await(int session, int64_t deadline);

/* Tells the master to exit. Does not wait long for one that is stopped. */
void ssh_mux_terminate(const struct sockaddr_un *master);
