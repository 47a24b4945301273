/* The agent: the process that claims cores on one host, and starts and watches the ranks there. */
#pragma once

#include "launcher/agent/setup/part.h"
#include "launcher/util/loop.h"

/* Takes the frames that the agent has no use for, once it has a part. That is how it serves a
 * sweep. */
typedef void agent_extension(struct event_base *base, const struct uplink *up, struct part *part,
                             const struct frame *frame);

/* Serves the head over this socket until it closes, and then exits. */
void agent_run(int link, bool remote, agent_extension *extension) __attribute__((noreturn));

/* `pinrun --agent`, as a remote shell runs it: greets, and serves over stdin and stdout. */
void agent_run_remote(agent_extension *extension) __attribute__((noreturn));
