/* Choosing between PMI's socket and its port. An MPI library that finds PMI_FD never tries
 * PMI_PORT, so a rank can be given only one of them. The socket suits every client, so it is the
 * default; the port survives a wrapper that closes descriptors. */
#pragma once

#include "launcher/agent/setup/part.h"

/* Whether its command line, or a file that this names, shows a need for the port and none for the
 * socket. */
bool wrapper_needs_port(const struct program *program);
