/* Ranks whose command starts a container: pin-containers(7) has the rules. */
#pragma once

#include "launcher/agent/setup/part.h"

/* Lets wire-up and the other ranks reach the container. `env` is the rank's, and complete. Returns
 * the command to run in place of the segment's, or an empty list; the caller clears it. */
struct strings container_prepare(const struct program *program, struct strings *env,
                                 const struct uplink *up);

/* Whether podman runs it, so that the container is no descendant of the rank. */
bool container_is_podman(const struct program *program);

/* Whether the user has given it a network from which Pin's ports cannot be reached. */
bool container_has_own_network(const struct program *program);
