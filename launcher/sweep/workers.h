/* The agent's work in a sweep: it starts this host's workers, and passes frames to and from them.
 */
#ifndef PINRUN_SWEEP_WORKERS_H
#define PINRUN_SWEEP_WORKERS_H

#include "launcher/agent/agent.h"

agent_extension workers_receive;

#endif
