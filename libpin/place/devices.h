/* Giving ranks the nearest GPUs and InfiniBand ports. */
#ifndef PIN_PLACE_DEVICES_H
#define PIN_PLACE_DEVICES_H

#include "libpin/place/placement.h"
#include "libpin/place/request.h"

/* The GPUs that a job may still get, in the order in which its runtime numbers them. */
struct pin_gpu_stock {
    struct pin_stocked_gpu {
        const struct pin_device *device;
        unsigned number;
    } items[PIN_MAX_DEVICES];
    size_t count;
};

/* Fails with PIN_INVALID if the request wants more GPUs than it could ever get. */
int pin_gpu_stock_init(struct pin_gpu_stock *stock, const struct pin_topo *topo,
                       const struct pin_request *request, hwloc_const_bitmap_t taken,
                       struct pin_error *err);

/* The summed distances from a core to the `count` nearest GPUs; 0 if they are all beside it. */
size_t pin_gpu_stock_distance(const struct pin_gpu_stock *stock, const struct pin_topo *topo,
                              size_t core, size_t count);
void pin_gpu_stock_remove_nearest(struct pin_gpu_stock *stock, const struct pin_topo *topo,
                                  size_t core, size_t count);

/* For domains whose CPUs are settled. Fails with PIN_FULL if the stock is too small. */
int pin_place_gpus(struct pin_gpu_stock *stock, const struct pin_topo *topo,
                   const struct pin_request *request, struct pin_placement *placement,
                   struct pin_error *err);
int pin_place_ports(const struct pin_topo *topo, const struct pin_request *request,
                    struct pin_placement *placement, struct pin_error *err);

#endif
