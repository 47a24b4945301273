/* The cores that running jobs can spare for another. width.h explains the levels. */
#pragma once

#include "daemon/ledger/ledger.h"
#include "daemon/ledger/width.h"

struct loan {
    const struct ledger *ledger;
    const struct claim *borrower;
    size_t level;     /* 0: nothing is lent */
    bool users_apart; /* a lender could not share with another user to have its cores again */
};

/* Adds the CPUs that one holder offers. Returns -1 if memory ran out. */
int lending_add_offer(hwloc_bitmap_t cpus, const struct loan *loan, const struct claim *holder);

/* How many cores all holders offer. */
size_t lending_count(const struct loan *loan);

/* The highest level at which the holders offer what the borrower lacks at that level, or 0. `lacks`
 * must not fall as the level rises. */
size_t lending_find_level(struct loan loan, size_t (*lacks)(void *context, size_t level),
                          void *context);

/* The spare cores of the other jobs that the claim's user has beside it. */
size_t lending_count_spare_of_user(const struct ledger *ledger, const struct claim *claim);
