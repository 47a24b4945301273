#include "daemon/room.h"

size_t room_count_cores(const struct ledger *ledger, const struct claim *waiter,
                        hwloc_const_bitmap_t held)
{
    size_t count = 0;
    for (size_t core = 0; core < ledger->topo->ncores; core++) {
        hwloc_const_bitmap_t cpus = ledger->topo->cores[core].cpus;
        count += !hwloc_bitmap_intersects(cpus, held) &&
                 hwloc_bitmap_intersects(cpus, waiter->demand.cpus);
    }
    return count;
}

int room_add_held(hwloc_bitmap_t cpus, const struct ledger *ledger, const struct claim *waiter)
{
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (holder->parent == waiter->parent && pin_set_add(cpus, holder->placement.cpus) < 0)
            return -1;
    }
    return 0;
}

bool room_suffices(const struct ledger *ledger, const struct claim *waiter, room_filter *stays,
                   int64_t time, hwloc_const_bitmap_t taken)
{
    hwloc_bitmap_t held = hwloc_bitmap_alloc();
    bool failed = !held || (taken && pin_set_add(held, taken) < 0);
    size_t wanted_gpus = pin_request_ngpus(&waiter->request), held_gpus = 0;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (failed || holder->parent != waiter->parent || !stays(holder, waiter, time))
            continue;
        failed = pin_set_add(held, holder->placement.cpus) < 0;
        held_gpus += (size_t)hwloc_bitmap_weight(holder->placement.gpus);
    }
    bool has_gpus = wanted_gpus == 0 || wanted_gpus + held_gpus <= ledger->topo->gpus.count;
    bool suffices =
        failed || (has_gpus && room_count_cores(ledger, waiter, held) >= waiter->demand.ncores);
    hwloc_bitmap_free(held);
    return suffices;
}
