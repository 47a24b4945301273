/* The variables of a rank in a container. `env` is the rank's, and complete. */
#pragma once

#include "launcher/agent/setup/config_files.h"
#include "launcher/job/job.h"

/* Whether the job has other ranks, and whether this host has. */
bool variables_show_peers(const struct strings *env);
bool variables_show_local_peers(const struct strings *env);

/* The names of those that Pin or an option has set, and of the user's settings for the job. The
 * caller clears the list. */
struct strings variables_of_job(const struct segment *segment, const struct strings *env);

/* The namespaces that a host's ranks have in common. */
struct namespaces {
    bool users, pids, ipc;
};

/* Turns off the transports that fail without them. A rank that is alone on its host keeps all. */
void variables_fit_transports(const struct config_files *config, struct strings *env,
                              struct namespaces shared);
