/* A rank's request, between vfork() and exec, to be put in the cgroup that limits its job's memory.
 * It asks itself, so that pind has its pid from the kernel. If it fails, the agent still watches.
 */
#pragma once

#include "libpin/client/ask.h"

struct join;

bool join_is_wanted(const struct pin_ask *ask);

/* NULL if there is nothing to ask for; the others accept that. */
struct join *join_prepare(const struct pin_ask *ask);

/* Makes only system calls. */
void join_ask(struct join *join);

/* Notes the answer as "memory_cgroup" in the claim's reply, "" for none, and frees `join`. */
void join_finish(struct join *join, struct pin_ask *ask);
