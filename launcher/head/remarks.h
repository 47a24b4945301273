/* --report's remarks: which ranks were slow or wasteful, why, and what to change. */
#pragma once

#include "launcher/job/usage.h"
#include "launcher/util/alloc.h"

struct remark {
    const char *kind;
    const struct usage *rank; /* the worst case of its kind */
    char *text;
};

struct spread {
    int64_t least[USED_FIGURES], median[USED_FIGURES], most[USED_FIGURES];
};

struct remarks {
    struct spread spread; /* over all worlds */
    struct remark *items; /* one of a kind at most */
    size_t count;
};

/* There is one rank at least, and they are sorted by world. The result points into `ranks`. */
struct remarks remarks_make(const struct usage ranks[], size_t nranks);
void remarks_clear(struct remarks *remarks);

/* "3", or "2.3" in the second spawned world. */
struct pin_text rank_name(const struct usage *rank);
