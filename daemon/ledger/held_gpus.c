#include "daemon/ledger/held_gpus.h"

#include "daemon/ledger/claim.h"
#include "libpin/place/devices.h"

static bool leaves_enough(hwloc_const_bitmap_t taken, const struct claim *claim,
                          const struct pin_topo *topo)
{
    struct pin_free_gpus left;
    return pin_free_gpus_init(&left, topo, &claim->request, taken, NULL) == 0 &&
           left.count >= pin_request_ngpus(&claim->request);
}

int held_gpus_add(hwloc_bitmap_t taken, const struct claim *claim, const struct pin_topo *topo)
{
    const struct held_gpus *held = &claim->held_gpus;
    for (size_t i = 0; i < held->count; i++) {
        unsigned index = held->items[i].index;
        if (hwloc_bitmap_isset(taken, index))
            continue;
        if (hwloc_bitmap_set(taken, index) < 0)
            return -1;
        if (held->shares && !leaves_enough(taken, claim, topo))
            return hwloc_bitmap_clr(taken, index);
    }
    return 0;
}
