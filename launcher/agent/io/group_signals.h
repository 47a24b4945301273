/* Which signals a whole process group has got, as from `kill %1`. The head cannot tell them from
 * those that are for it alone, and passes both on. So a process that nobody would signal by its id
 * joins the group, counts what it gets, and answers the agent on a socket. */
#pragma once

#include <stdbool.h>

struct group_query {
    int signal;
    bool includes_keys; /* count a Ctrl-C too */
    bool consumes;      /* so that the next such signal is not taken for this one */
};

/* For that process, which has all signals blocked. Returns when the socket is closed. */
void group_signals_serve(int socket);

/* Returns 1 if the group has just got the signal, 0 if not, and -1 if no answer comes. */
int group_signals_ask(int socket, struct group_query query);
