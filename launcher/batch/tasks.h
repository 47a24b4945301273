/* For batch systems whose command gives its tasks its own environment: LSF and Flux. */
#pragma once

#include "launcher/batch/system.h"

/* This process's environment, less what an agent would mistake for its own host's. */
struct strings tasks_env(void);

/* The index of this host among the names, also under a domain or a suffix; -1 if it is absent. */
long tasks_find_host(const struct strings *names, const char *host);

/* Whether one of these hosts is neither this one nor the batch job's. */
bool tasks_lack_host(const struct strings *hosts, const struct strings *env);

char *tasks_join(const struct strings *words, const char *separator); /* the caller frees it */
