#include "daemon/cap.h"

static bool counts_toward_cap(const struct ledger *ledger, const struct claim *claim)
{
    return ledger->max_user_cores > 0 && claim->uid != 0 && !claim->parent && !claim->reservation;
}

bool cap_is_reached(const struct ledger *ledger, const struct claim *claim, size_t ncores)
{
    if (!counts_toward_cap(ledger, claim) || ncores == 0)
        return false;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (holder->uid == claim->uid && counts_toward_cap(ledger, holder))
            ncores += pin_topo_count_cores(ledger->topo, holder->placement.cpus);
    }
    return ncores > ledger->max_user_cores;
}

int cap_check(const struct ledger *ledger, const struct claim *claim, size_t ncores,
              struct pin_error *err)
{
    if (!cap_is_reached(ledger, claim, ncores))
        return 0;
    /* A spawned world shares, and must not wait for the rest of its own job. */
    if (claim->when_full == PIN_WHEN_FULL_SHARE && !claim->request.yields)
        ncores += ledger_cores_of_job(ledger, claim);
    return pin_fail(err, ncores > ledger->max_user_cores ? PIN_INVALID : PIN_FULL,
                    "the job needs %zu cores, and this node lets a user hold %zu outside batch "
                    "jobs; ask for fewer, or submit it",
                    ncores, ledger->max_user_cores);
}
