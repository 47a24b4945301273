/* Placement: a pure function of the topology, what is taken, and the request. */
#pragma once

#include "libpin/place/occupancy.h"
#include "libpin/place/placement.h"
#include "libpin/place/request.h"

/* Fills *placement, which the caller clears. Fails with PIN_FULL if the request would fit were
 * nothing taken, and with PIN_INVALID if it never could. A floating request waits only for GPUs. */
int pin_place(const struct pin_topo *topo, const struct pin_occupancy *occupancy,
              const struct pin_request *request, struct pin_placement *placement,
              struct pin_error *err);

/* Works out the domains' NUMA nodes anew, after their CPUs have changed. */
int pin_place_memory(const struct pin_topo *topo, const struct pin_request *request,
                     struct pin_placement *placement, struct pin_error *err);

/* What a request that has to wait is waiting for. */
struct pin_demand {
    hwloc_bitmap_t cpus; /* every CPU that could go into its claim; the caller frees it */
    size_t ncores;       /* it cannot fit into fewer of those cores than this */
};

/* Fails with PIN_INVALID exactly where pin_place() does on a vacant node. */
int pin_demand(const struct pin_topo *topo, const struct pin_request *request,
               struct pin_demand *demand, struct pin_error *err);

/* How many objects of each level have a core that the request's allowed and excluded sets leave,
 * for jobs whose number of ranks depends on it. */
struct pin_shape {
    size_t count[PIN_LEVELS];
};
int pin_shape(const struct pin_topo *topo, const struct pin_request *request,
              struct pin_shape *shape, struct pin_error *err);
