/* Seeing that a job's memory is about to run out: its claim, its cgroup's or the host's. */
#pragma once

#include "libpin/sys/memory.h"

enum shortage_kind { SHORT_OF_CLAIM, SHORT_OF_CGROUP, SHORT_OF_HOST, SHORTAGE_KINDS };

/* Zero to begin with. */
struct shortage {
    struct supply {
        struct pin_memory last;
        int64_t time;
        int64_t most_available;
        bool is_told;
    } supplies[SHORTAGE_KINDS];
    int64_t next_look; /* milliseconds within which to look again, by how fast memory goes */
};

/* `claim` is zero for a job without one. Returns, once for each kind, how little is left; else
 * NULL. The caller frees it. */
char *shortage_look(struct shortage *shortage, struct pin_memory claim);
