#include "daemon/cap.h"

static bool counts_toward_cap(const struct ledger *ledger, const struct claim *claim)
{
    return ledger->max_user_cores > 0 && claim->uid != 0 && !claim->parent && !claim->reservation;
}

size_t cap_room(const struct ledger *ledger, const struct claim *claim)
{
    if (!counts_toward_cap(ledger, claim))
        return SIZE_MAX;
    size_t held = 0;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (holder->uid == claim->uid && counts_toward_cap(ledger, holder))
            held += pin_topo_count_cores(ledger->topo, holder->placement.cpus);
    }
    return ledger->max_user_cores - MIN(held, ledger->max_user_cores);
}

bool cap_is_reached(const struct ledger *ledger, const struct claim *claim, size_t ncores)
{
    return ncores > cap_room(ledger, claim);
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
