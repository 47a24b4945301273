#include "daemon/ledger/guess.h"

#include "daemon/ledger/cap.h"
#include "daemon/ledger/lending.h"

struct fit {
    const struct claim *claim;
    size_t nfree;
    size_t nspare;    /* of other daemons' jobs */
    size_t most;      /* cores that it may have */
    size_t own_spare; /* of those, how many its user's other jobs have to give up */
};

/* What it needs if its guesses are held to a level, and the free cores do not cover. */
static size_t lacks_at(void *context, size_t level)
{
    const struct fit *fit = context;
    struct pin_request request = fit->claim->request;
    size_t least = fit->claim->demand.ncores, ncores = least;
    request.guess_limit = level;
    for (size_t i = 0; claim_is_flexible(fit->claim) && i < request.ngroups; i++) {
        const struct pin_group *group = &request.groups[i];
        if (group->width_is_guess)
            ncores += group->nranks * (pin_request_width(&request, group) - 1);
    }
    /* Where this daemon does not choose who gives up how much, a guess takes only half. */
    size_t most = fit->most - fit->own_spare / 2;
    size_t nfree = fit->nfree + (ncores > least ? fit->nspare - fit->nspare / 2 : fit->nspare);
    return ncores > MAX(most, least) ? SIZE_MAX : ncores - MIN(nfree, ncores);
}

static size_t count_cores_of_idle_jobs(const struct ledger *ledger, const struct claim *claim)
{
    size_t count = 0;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->holdings.special, in_special) {
        if (holder->parent == claim->parent && holder->is_idle && !holder->reservation &&
            !holder->shared)
            count += pin_topo_count_cores(ledger->topo, holder->placement.cpus);
    }
    return count;
}

static int place_at(const struct ledger *ledger, struct claim *claim, size_t limit,
                    const struct load *load, int64_t now, struct pin_error *err)
{
    size_t usual = claim->request.guess_limit;
    claim->request.guess_limit = claim_is_flexible(claim) ? limit : 0;
    int result = queue_place(ledger, claim, load, now, err);
    claim->request.guess_limit = usual;
    return result;
}

static bool is_settled(int result, const struct claim *claim, const struct pin_error *err)
{
    return result == 0 ? !claim->shared : err->code != PIN_FULL;
}

int guess_place(const struct ledger *ledger, struct claim *claim, struct load load, int64_t now,
                struct pin_error *err)
{
    struct loan loan = {ledger, claim, 1, load.users_apart};
    size_t nspare = load.spare ? pin_topo_count_cores(ledger->topo, load.spare) : 0;
    int result;
    if (!claim->request.divides) {
        result = place_at(ledger, claim, 0, &load, now, err);
        if (is_settled(result, claim, err) || !claim_holds_cores(claim) ||
            (!claim_is_flexible(claim) && nspare == 0 && lending_count(&loan) == 0))
            return result;
    }
    size_t room = cap_room(ledger, claim);
    struct fit fit = {claim, .nspare = nspare, .most = MIN(claim_most_cores(claim), room)};
    if (fit.most == room && room != SIZE_MAX)
        fit.own_spare = MIN(lending_count_spare_of_user(ledger, claim), room);
    if (queue_count_free(ledger, claim, &load, now, &fit.nfree, err) < 0)
        return -1;
    if ((load.level = lending_find_level(loan, lacks_at, &fit)) > 0) {
        result = place_at(ledger, claim, load.level, &load, now, err);
        if (is_settled(result, claim, err))
            return result;
    }
    /* If it comes to sharing, cores that are idle are as good as free to divide. */
    fit.nfree += count_cores_of_idle_jobs(ledger, claim);
    size_t limit = claim->request.divides ? MAX(lending_find_level(loan, lacks_at, &fit), 1) : 0;
    load.level = 1;
    result = place_at(ledger, claim, limit, &load, now, err);
    return result < 0 && err->code == PIN_FULL && limit > 1
               ? place_at(ledger, claim, 1, &load, now, err)
               : result;
}
