/* The TCP port to which agents connect back when a batch system starts them without a stdin of
 * their own. A ticket has two random keys. The caller sends the first to be accepted, and trusts
 * only a port that answers with the second. */
#pragma once

#include "launcher/util/loop.h"

/* The only argument of such an agent. */
#define CALLBACK_OPTION "--call-back"

/* "ADDRESSES,TICKET" or, for a task of a step, "ADDRESSES,TICKET,step". Spaces part the addresses,
 * and $NAME stands for a variable of the task. It is secret. */
#define INVITATION_VARIABLE "PIN_INVITATION"

/* Begins a line on the stdout of a step's task that gives up. The reason follows. */
#define TASK_FAILED "pin-task failed: "

enum { CALLBACK_KEY_SIZE = 33 }; /* 128 bits in hexadecimal, and a NUL */

/* The caller's first bytes, in every version. */
struct callback_hello {
    char key[CALLBACK_KEY_SIZE];
    char version[15];
};

/* Takes the same time whichever byte differs. */
bool callback_same_key(const char *one, const char *other);

/* The TCP ports that a firewall is known to admit; {0} for any. */
struct port_range {
    uint16_t first, last;
};

/* The port is open only while there is a ticket. It borrows the range. */
struct callback_port *callback_port_create(struct event_base *base, const struct port_range *range);
void callback_port_destroy(struct callback_port *port); /* after its tickets */

/* `accepted` takes over `fd`, and learns the caller's LINK_VERSION. It may destroy the ticket,
 * which admits callers until then. */
struct ticket *ticket_create(struct callback_port *port,
                             void (*accepted)(void *, int fd, const char *version), void *context);
void ticket_destroy(struct ticket *ticket); /* accepts NULL */

/* "PORT,TIMEOUT,KEY,KEY", for the caller to free. */
char *ticket_text(const struct ticket *ticket, int64_t timeout);

/* The address of a TCP socket's own end, or of its peer, for the caller to free. NULL if it has
 * none that another host could use. */
char *callback_address_of(int fd, bool of_peer);

/* In the agent: takes the invitation out of the environment, and returns a socket to the process
 * that is to be its parent in the tree. Otherwise says why not, and exits. */
int callback_connect(void);
