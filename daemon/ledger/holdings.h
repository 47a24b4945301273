/* Sums of the granted claims, so that placing one more need not visit them all.
 *
 * To the rules, most holders are only some busy cores of a user. Such a *plain* holder is added to
 * its user's *holding*. All others are *special*, and are listed one by one. It is never wrong for
 * a holder to be special. */
#pragma once

#include "daemon/ledger/claim.h"

/* The plain holders with one user and one parent. No two of them are on the same core. */
struct holding {
    uid_t uid;
    const struct claim *parent;
    hwloc_bitmap_t cpus;
    LIST_ENTRY(holding) link;
};

struct holdings {
    LIST_HEAD(, holding) plain;
    TAILQ_HEAD(special_claims, claim) special; /* by `in_special`, in the order of their grants */
    int64_t grants;
};

void holdings_init(struct holdings *holdings);
void holdings_clear(struct holdings *holdings);

/* A new holder is special. */
void holdings_add(struct holdings *holdings, struct claim *claim);
void holdings_remove(struct holdings *holdings, struct claim *claim);

/* Makes a holder special. To be called before its CPUs or its parent change, and whenever
 * holdings_is_plain() may turn false for it. Accepts a claim that is no holder. */
void holdings_single_out(struct holdings *holdings, struct claim *claim);

/* Adds the special holders that are plain by now to their holdings. */
void holdings_sum(struct holdings *holdings, const struct pin_topo *topo);

bool holdings_is_plain(const struct claim *holder);

/* Adds the CPUs of the plain holders with this parent. Returns -1 if memory ran out. */
int holdings_add_cpus(hwloc_bitmap_t cpus, const struct holdings *holdings,
                      const struct claim *parent);
