#include "daemon/ledger/lending.h"

static bool may_lend(const struct loan *loan, const struct claim *holder)
{
    return loan->level > 0 && holder->request.movable && holder != loan->borrower &&
           holder->parent == loan->borrower->parent &&
           hwloc_bitmap_isincluded(holder->placement.cpus, loan->ledger->topo->cpus);
}

static size_t width_kept(const struct loan *loan, const struct claim *holder, size_t rank)
{
    size_t kept = width_at(holder, rank, loan->level);
    if (loan->users_apart && holder->uid != loan->borrower->uid)
        kept = MAX(kept, width_guaranteed(holder, rank));
    return MIN(kept, holder->placement.domains[rank].width);
}

int lending_add_offer(hwloc_bitmap_t cpus, const struct loan *loan, const struct claim *holder)
{
    size_t nranks = may_lend(loan, holder) ? holder->nranks : 0;
    for (size_t i = 0; i < nranks; i++) {
        if (width_add_surplus(cpus, loan->ledger->topo, holder, i, width_kept(loan, holder, i)) < 0)
            return -1;
    }
    return 0;
}

size_t lending_count(const struct loan *loan)
{
    size_t count = 0;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &loan->ledger->holdings.special, in_special) {
        size_t nranks = may_lend(loan, holder) ? holder->nranks : 0;
        for (size_t i = 0; i < nranks; i++)
            count += holder->placement.domains[i].width - width_kept(loan, holder, i);
    }
    return count;
}

size_t lending_find_level(struct loan loan, size_t (*lacks)(void *context, size_t level),
                          void *context)
{
    size_t low = 0, high = loan.ledger->topo->ncores;
    while (low < high) {
        loan.level = (low + high + 1) / 2;
        if (lacks(context, loan.level) <= lending_count(&loan))
            low = loan.level;
        else
            high = loan.level - 1;
    }
    return low;
}

size_t lending_count_spare_of_user(const struct ledger *ledger, const struct claim *claim)
{
    size_t count = 0;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->holdings.special, in_special) {
        if (holder != claim && holder->uid == claim->uid && holder->parent == claim->parent)
            count += width_count_spare(holder);
    }
    return count;
}
