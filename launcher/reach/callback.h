/* The TCP port to which agents that PBS starts connect back, since PBS gives them no stdin.
 * Each agent gets a ticket with two random keys. It sends the first to be accepted, and trusts only
 * a head that answers with the second. A ticket works once. */
#pragma once

#include "launcher/util/loop.h"

/* The only argument of such an agent. */
#define CALLBACK_OPTION "--call-back"

/* The port is open only while there is a ticket. */
struct callback_port *callback_port_create(struct event_base *base);
void callback_port_destroy(struct callback_port *port); /* after its tickets */

/* `accepted` takes over `fd`, and learns the agent's LINK_VERSION. It must destroy the ticket. */
struct ticket *ticket_create(struct callback_port *port,
                             void (*accepted)(void *, int fd, const char *version), void *context);
void ticket_destroy(struct ticket *ticket); /* accepts NULL */

/* Puts the ticket, which is secret, into the agent's environment. `head` is this host's name as the
 * agent's host knows it. */
void ticket_export(const struct ticket *ticket, struct strings *env, const char *head,
                   int64_t timeout);

/* In the agent: takes the ticket out of the environment, and returns a socket to the head that
 * made it. Otherwise says why not, and exits. */
int callback_connect(void);
