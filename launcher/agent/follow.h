/* Following what becomes of the claim while the job runs. */
#pragma once

#include "launcher/agent/cores.h"

/* Warns if a batch job comes to share the cores while the job runs. */
void cores_watch(struct cores *cores);

/* The same once, for a caller that has seen ask.reply.connection turn readable. Fails if pind is
 * gone. */
int cores_refresh(struct cores *cores);
