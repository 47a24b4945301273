/* The TCP port to which agents connect back where their starter carries no stdin, and their side
 * of it. Each agent is given two random keys. It shows the first to be let in, and trusts only a
 * head that answers with the second. A key works once. */
#ifndef PINRUN_GATE_H
#define PINRUN_GATE_H

#include "launcher/util/loop.h"

/* How an agent is run for this. */
#define GATE_OPTION "--call-back"

struct gate;
struct pass;

/* The port is open only while a pass is awaited. */
struct gate *gate_create(struct event_base *base);
void gate_destroy(struct gate *gate); /* after its passes */

/* `admitted` takes over `fd`, and learns the agent's LINK_VERSION. It must revoke the pass. */
struct pass *gate_issue(struct gate *gate, void (*admitted)(void *, int fd, const char *version),
                        void *context);
void gate_revoke(struct pass *pass); /* accepts NULL */

/* The secret NAME=VALUE for the agent's environment; the caller frees it. `home` is this host's
 * name as the agent's host knows it. */
char *gate_invitation(const struct pass *pass, const char *home, int64_t timeout);

/* In the agent: takes the invitation out of the environment, and returns a socket to the head
 * that made it. Otherwise says why not, and exits. */
int gate_call_back(void);

#endif
