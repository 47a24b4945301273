/* Measuring the memory that ranks hold. */
#pragma once

#include "launcher/agent/setup/part.h"
#include "launcher/agent/watch/births.h"
#include "launcher/agent/watch/shm_files.h"

struct rank_processes {
    struct rank_process {
        pid_t pid;
        int statm;
        int64_t resident; /* bytes */
    } * items;
    size_t count;
    bool has_left_out; /* one that counts after its exec */
};

/* Zero it before the first look. */
struct holdings {
    struct rank_processes *ranks; /* by local rank */
    struct births births;
    bool is_settled; /* only a birth or a death can change the lists */
};

/* Brings holdings->ranks up to date. `pids` is by local rank. */
void holdings_find_processes(struct holdings *holdings, const struct part *part,
                             const pid_t pids[]);

/* As --mem-limit counts: all pages in RAM. It is exact only above `limit`, unless that is 0. */
int64_t holdings_resident(const struct rank_processes *processes, int64_t limit);

/* As a claim counts: what cannot be reclaimed, in RAM or in swap. Fills `bytes` by local rank, and
 * returns what all hold together. It is exact only near the claim or above it. */
int64_t holdings_against_claim(const struct part *part, const struct rank_processes ranks[],
                               struct shm_files *files, int64_t bytes[]);
