/* The parent of an agent on another host. It cleans up if the agent is killed, as the head does on
 * its own host. */
#pragma once

/* Returns in a child, which is to be the agent. If the link on `out` has packets, with this `mark`,
 * the watchdog ends them after the agent; otherwise `mark` is NULL. */
void watchdog_fork(int out, const char *mark);
