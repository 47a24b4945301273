/* The socket on which a job's head answers `pinctl stacks`. Its name is abstract, so it goes with
 * the head, and ends in a random part, so nobody can take it first. Anybody can connect: each end
 * checks who the other is.
 *
 * A request is a line of JSON, {version, verb: "stacks", full}. The reply, {version, text,
 * complete} or an error as pind's, ends with the connection. */
#pragma once

#include <sys/socket.h>

#include "libpin/sys/base.h"

/* These return a descriptor that does not block, or -1. */
int pin_head_listen(void);
int pin_head_connect(pid_t head, struct pin_error *err);

/* The process at the other end; its pid is 0 and its uid -1 if that cannot be told. */
struct ucred pin_socket_peer(int connection);
