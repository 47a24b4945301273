/* podman, whose containers by default reach neither Pin nor each other. */
#pragma once

#include "launcher/agent/container/invocation.h"
#include "launcher/agent/setup/part.h"

extern const struct runtime podman_runtime;

/* Whether a service starts the container, perhaps on another machine. */
bool podman_is_remote(const struct invocation *command, const struct strings *env);

/* Returns the command with more options, for the caller to clear. Tells the user of those that
 * lower the container's isolation. */
struct strings podman_prepare(const struct program *program, const struct invocation *command,
                              struct strings *env, const struct uplink *up);

/* Pin cannot change a script's command, so it warns if wire-up will not reach the container. */
void podman_check_script(const struct invocation *command, const struct uplink *up);

bool podman_has_own_network(const struct invocation *command, const struct strings *env);
