#include "daemon/kept.h"

#include "daemon/cap.h"

/* So that a stream of short jobs cannot starve a waiter, what came free after it arrived is kept
 * for it, unless that has stood idle for long. */
static bool is_kept_for(const struct claim *waiter, const struct vacancy *vacancy, int64_t now)
{
    return waiter->ticket < vacancy->next_ticket && now - vacancy->since < QUEUE_KEEP_MS;
}

/* Jobs that never wait could follow each other for ever, so the waiter treats them as foreign
 * load. */
bool kept_was_taken_by(const struct claim *holder, const struct claim *waiter)
{
    return holder->took_kept_cores && waiter->first_of_user && waiter->ticket < holder->ticket;
}

/* Whether a job older than the waiter is on these CPUs. Sharing them then does not delay it. */
static bool is_held_from_before(const struct ledger *ledger, const struct claim *waiter,
                                hwloc_const_bitmap_t cpus)
{
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (holder->parent == waiter->parent && holder->ticket < waiter->ticket &&
            hwloc_bitmap_intersects(holder->placement.cpus, cpus))
            return true;
    }
    return false;
}

static int add_kept_cores(const struct kept *kept, const struct ledger *ledger,
                          const struct claim *waiter, bool shares, int64_t now)
{
    const struct pin_topo *topo = ledger->topo;
    /* One that may be waiting only for GPUs would otherwise come to keep every core. */
    size_t most = pin_request_ngpus(&waiter->request) > 0 ? waiter->demand.ncores : SIZE_MAX;
    for (size_t core = 0; core < topo->ncores && most > 0; core++) {
        hwloc_const_bitmap_t cpus = topo->cores[core].cpus;
        if (!is_kept_for(waiter, &ledger->vacancies[core], now) ||
            !hwloc_bitmap_intersects(waiter->demand.cpus, cpus))
            continue;
        most--;
        if (pin_set_add(kept->cpus, cpus) < 0)
            return -1;
        bool delays_waiter = shares && !is_held_from_before(ledger, waiter, cpus);
        if (delays_waiter && pin_set_add(kept->share_last, cpus) < 0)
            return -1;
    }
    return 0;
}

static int add_kept_gpus(const struct kept *kept, const struct ledger *ledger,
                         const struct claim *waiter, int64_t now)
{
    if (pin_request_ngpus(&waiter->request) == 0)
        return 0;
    for (unsigned gpu = 0; gpu < LEDGER_KEPT_GPUS; gpu++) {
        if (is_kept_for(waiter, &ledger->gpu_vacancies[gpu], now) &&
            hwloc_bitmap_set(kept->gpus, gpu) < 0)
            return -1;
    }
    return 0;
}

int kept_find(const struct kept *kept, const struct ledger *ledger, const struct claim *claim,
              int64_t now)
{
    const struct claim *ahead;
    TAILQ_FOREACH (ahead, &ledger->waiting, link) {
        if (ahead == claim || !ahead->first_of_user)
            break;
        if (claim->granted && ahead->ticket > claim->ticket)
            continue;
        if (ahead->parent != claim->parent || cap_is_reached(ledger, ahead, ahead->demand.ncores))
            continue;
        bool shares = claim->when_full == PIN_WHEN_FULL_SHARE;
        if (add_kept_cores(kept, ledger, ahead, shares, now) < 0 ||
            add_kept_gpus(kept, ledger, ahead, now) < 0)
            return -1;
    }
    return 0;
}
