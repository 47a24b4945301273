/* A batch system may send a message such as SIGUSR1 to every process of a job, or only to the
 * group of its script. The head passes it on in either case, and a rank must get it once. So in a
 * batch job the agent holds the head's copy for a moment, and drops it if it has had one itself. */
#pragma once

#include "launcher/util/loop.h"

/* Returns NULL outside a batch job. The result lasts as long as the loop. The caller keeps the
 * signals blocked, and `deliver` gets those that the ranks have not had. */
struct batch_signals *batch_signals_create(struct event_base *base,
                                           void (*deliver)(void *, int signal), void *context);

/* Takes a signal from the head. If this returns false, the caller is to deliver it; those that were
 * held before it have then been delivered. Accepts NULL. */
bool batch_signals_hold(struct batch_signals *signals, int signal);
