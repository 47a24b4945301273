/* The devices that the caller can use, as their drivers list them. /dev, /proc and /sys are sought
 * under `root`. */
#pragma once

#include "libpin/place/request.h"

/* Whether there is a GPU of any make, even one that is not in use yet or cannot be listed. */
bool inventory_has_gpu(const char *root);

/* Whether there is a device that an MPI library could use. */
bool inventory_has_device(const char *root);

/* The active ports, if there are several cards and a rank could do with any one. Else none. */
void inventory_ports(const char *root, struct pin_device_names *ports);
