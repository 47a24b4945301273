#include "daemon/ledger/cap.h"

#include "daemon/ledger/width.h"

bool cap_applies(const struct ledger *ledger, const struct claim *claim)
{
    return ledger->max_user_cores > 0 && claim->uid != 0 && !claim->parent && !claim->reservation;
}

/* Ranks that float hold no cores, and count as those that they would hold if they were bound. */
static size_t cores_counted(const struct ledger *ledger, const struct claim *claim, size_t held)
{
    if (claim_holds_cores(claim))
        return held;
    size_t ncores = 0;
    for (size_t i = 0; i < claim->request.ngroups; i++) {
        const struct pin_group *group = &claim->request.groups[i];
        ncores += group->nranks * (group->width_is_guess ? 1 : MAX(group->width, 1));
    }
    return MIN(ncores, ledger->topo->ncores);
}

/* A new job can have the cores that its user's others can spare. */
static size_t held_by_user(const struct ledger *ledger, const struct claim *claim)
{
    size_t held = 0;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (holder->uid != claim->uid || !cap_applies(ledger, holder))
            continue;
        size_t ncores = pin_topo_count_cores(ledger->topo, holder->placement.cpus);
        ncores -= claim->granted ? 0 : MIN(width_count_spare(holder), ncores);
        held += cores_counted(ledger, holder, ncores);
    }
    return held;
}

size_t cap_room(const struct ledger *ledger, const struct claim *claim)
{
    size_t most = ledger->max_user_cores;
    return cap_applies(ledger, claim) ? most - MIN(held_by_user(ledger, claim), most) : SIZE_MAX;
}

size_t cap_excess(const struct ledger *ledger, const struct claim *claim)
{
    size_t most = ledger->max_user_cores;
    return cap_applies(ledger, claim) ? MAX(held_by_user(ledger, claim), most) - most : 0;
}

bool cap_is_reached(const struct ledger *ledger, const struct claim *claim, size_t ncores)
{
    return cores_counted(ledger, claim, ncores) > cap_room(ledger, claim);
}

int cap_check(const struct ledger *ledger, const struct claim *claim, size_t ncores,
              struct pin_error *err)
{
    if (!cap_is_reached(ledger, claim, ncores))
        return 0;
    ncores = cores_counted(ledger, claim, ncores);
    /* A spawned world shares, and must not wait for the rest of its own job. */
    if (claim->when_full == PIN_WHEN_FULL_SHARE && !claim->request.yields)
        ncores += ledger_cores_of_job(ledger, claim);
    return pin_fail(err, ncores > ledger->max_user_cores ? PIN_INVALID : PIN_FULL,
                    "the job needs %zu cores, and this node lets a user hold %zu outside batch "
                    "jobs; ask for fewer, or submit it",
                    ncores, ledger->max_user_cores);
}
