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

/* For ranks in different user or pid namespaces, which cannot reach each other's memory or
 * descriptors. A rank that is alone on its host is left as it is. */
void variables_avoid_cma(const struct config_files *config, struct strings *env, bool shares_ipc);
