/* Measuring the memory that ranks hold. */
#pragma once

#include "launcher/agent/setup/part.h"
#include "launcher/agent/watch/shm_files.h"

/* A rank's processes at one moment. */
struct rank_processes {
    pid_t *pids;
    size_t count;
};

/* By local rank, like `pids`. The caller frees the result with holdings_free_processes(). */
struct rank_processes *holdings_find_processes(const struct part *part, const pid_t pids[]);
void holdings_free_processes(struct rank_processes *ranks, size_t nranks);

/* As --mem-limit counts: all pages in RAM. It is exact only above `limit`, unless that is 0. */
int64_t holdings_resident(const struct rank_processes *processes, int64_t limit);

/* As a claim counts: what cannot be reclaimed, in RAM or in swap. Fills `bytes` by local rank, and
 * returns what all hold together. It is exact only near the claim or above it. */
int64_t holdings_against_claim(const struct part *part, const struct rank_processes ranks[],
                               struct shm_files *files, int64_t bytes[]);
