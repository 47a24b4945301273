/* The agent's work in a sweep: it starts this host's workers, and passes frames to and from them.
 */
#pragma once

#include "launcher/agent/agent.h"

agent_extension workers_receive;
