/* Giving ranks the nearest GPUs and InfiniBand ports. */
#pragma once

#include "libpin/place/placement.h"
#include "libpin/place/request.h"

/* The GPUs that a job may still get, in the order in which its runtime numbers them. */
struct pin_free_gpus {
    struct pin_free_gpu {
        const struct pin_device *device;
        unsigned number;
    } items[PIN_MAX_DEVICES];
    size_t count;
};

/* Fails with PIN_INVALID if the request wants more GPUs than it could ever get. */
int pin_free_gpus_init(struct pin_free_gpus *free_gpus, const struct pin_topo *topo,
                       const struct pin_request *request, hwloc_const_bitmap_t taken,
                       struct pin_error *err);

/* The summed distances from a core to the `count` nearest GPUs; 0 if they are all beside it. */
size_t pin_free_gpus_distance(const struct pin_free_gpus *free_gpus, const struct pin_topo *topo,
                              size_t core, size_t count);
void pin_free_gpus_remove_nearest(struct pin_free_gpus *free_gpus, const struct pin_topo *topo,
                                  size_t core, size_t count);

/* For domains whose CPUs are settled. Fails with PIN_FULL if too few GPUs are free. */
int pin_place_gpus(struct pin_free_gpus *free_gpus, const struct pin_topo *topo,
                   const struct pin_request *request, struct pin_placement *placement,
                   struct pin_error *err);
int pin_place_ports(const struct pin_topo *topo, const struct pin_request *request,
                    struct pin_placement *placement, struct pin_error *err);
