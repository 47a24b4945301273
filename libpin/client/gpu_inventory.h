/* The GPUs that the caller can use, as their drivers list them. A batch job's cgroup or a container
 * may show it fewer than the daemon sees, and so numbered otherwise. */
#pragma once

#include "libpin/place/request.h"

struct pin_gpu_inventory {
    struct pin_inventory_gpu {
        struct pin_device_name address;
        char uuid[64];
    } items[PIN_MAX_DEVICES]; /* NVIDIA's in PCI order or, if there are none, AMD's in KFD's */
    size_t count;
    bool withheld[PIN_VENDORS]; /* the driver has GPUs that the caller cannot open */
};

/* /dev, /proc and /sys are sought under `root`. Returns -1 if memory ran out. */
int pin_inventory_gpus(const char *root, struct pin_gpu_inventory *gpus);
