/* The GPUs and InfiniBand ports that the caller can use, as their drivers list them. A batch job's
 * cgroup or a container may show it fewer than the daemon sees, and so numbered otherwise.
 * /dev, /proc and /sys are sought under `root`. */
#pragma once

#include "libpin/place/request.h"

struct gpu_inventory {
    struct inventory_gpu {
        struct pin_device_name address;
        char uuid[64];
    } items[PIN_MAX_DEVICES]; /* NVIDIA's in PCI order or, if there are none, AMD's in KFD's */
    size_t count;
    bool withheld[PIN_VENDORS]; /* the driver has GPUs that the caller cannot open */
};

void inventory_gpus(const char *root, struct gpu_inventory *gpus);

/* Whether there is a GPU of any make, even one that is not in use yet or cannot be listed. */
bool inventory_has_gpu(const char *root);

/* Whether there is a device that an MPI library could use. */
bool inventory_has_device(const char *root);

/* The active ports, if there are several cards and a rank could do with any one. Else none. */
void inventory_ports(const char *root, struct pin_device_names *ports);
