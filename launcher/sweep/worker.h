/* One worker of a sweep: a process that claims the cores for one task, and runs task after task on
 * them until they are wanted elsewhere. Being the only owner of its claim and a subreaper, it knows
 * that whatever is below it belongs to the task that has just ended. */
#pragma once

#include "launcher/agent/setup/part.h"

/* For a child of the agent, to which `socket` leads. `agents` gives the host's number and name. */
void worker_run(int socket, struct part *part, const struct uplink *agents)
    __attribute__((noreturn));
