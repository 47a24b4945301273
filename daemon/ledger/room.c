#include "daemon/ledger/room.h"

#include "daemon/ledger/memory_room.h"
#include "daemon/ledger/width.h"
#include "libpin/place/view.h"

size_t room_count_cores(const struct ledger *ledger, const struct claim *waiter,
                        hwloc_const_bitmap_t held)
{
    size_t count = 0;
    PIN_FOREACH_CORE (core, ledger->topo, waiter->demand.cpus)
        count += pin_count_threads(ledger->topo, core, held) == 0;
    return count;
}

/* Without the cores that it gives up whenever a job needs them. */
static int add_holder(hwloc_bitmap_t cpus, const struct ledger *ledger, const struct claim *holder)
{
    if (width_count_spare(holder) == 0)
        return pin_set_add(cpus, holder->placement.cpus);
    hwloc_bitmap_t own = hwloc_bitmap_alloc();
    bool failed = !own || width_add_spare(own, ledger->topo, holder) < 0 ||
                  hwloc_bitmap_andnot(own, holder->placement.cpus, own) < 0 ||
                  pin_set_add(cpus, own) < 0;
    hwloc_bitmap_free(own);
    return failed ? -1 : 0;
}

int room_add_held(hwloc_bitmap_t cpus, const struct ledger *ledger, const struct claim *waiter)
{
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->holdings.special, in_special) {
        if (holder->parent == waiter->parent && add_holder(cpus, ledger, holder) < 0)
            return -1;
    }
    return holdings_add_cpus(cpus, &ledger->holdings, waiter->parent);
}

int room_place(const struct ledger *ledger, const struct claim *waiter,
               const struct pin_occupancy *occupancy, struct pin_placement *placement)
{
    struct pin_request request = claim_fitted_request(waiter);
    struct pin_error err;
    if (room_count_cores(ledger, waiter, occupancy->taken) < waiter->demand.ncores)
        return 0;
    if (pin_place(ledger->topo, occupancy, &request, placement, &err) == 0)
        return 1;
    return err.code == PIN_SYSTEM ? -1 : 0;
}

bool room_suffices(const struct ledger *ledger, const struct claim *waiter, room_filter *stays,
                   int64_t time, hwloc_const_bitmap_t taken)
{
    if (!memory_would_fit(ledger, waiter, stays, time))
        return false;
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc(), gpus = hwloc_bitmap_alloc();
    bool failed = !cpus || !gpus || (taken && pin_set_add(cpus, taken) < 0);
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (!failed && holder->parent == waiter->parent && stays(holder, waiter, time))
            failed = add_holder(cpus, ledger, holder) < 0 ||
                     pin_set_add(gpus, holder->placement.gpus) < 0;
    }
    failed = failed || held_gpus_add(gpus, waiter, ledger->topo) < 0;
    struct pin_placement placement = {0};
    bool suffices =
        failed || (hwloc_bitmap_iszero(cpus) && hwloc_bitmap_iszero(gpus)) ||
        room_place(ledger, waiter, &(struct pin_occupancy){.taken = cpus, .taken_gpus = gpus},
                   &placement) != 0;
    pin_placement_clear(&placement);
    hwloc_bitmap_free(cpus);
    hwloc_bitmap_free(gpus);
    return suffices;
}
