/* The devices that the caller can use, as their drivers list them. /dev, /proc and /sys are sought
 * under `root`. */
#pragma once

#include "libpin/place/request.h"

/* Whether there is a GPU of any make, even one that is not in use yet or cannot be listed. */
bool inventory_has_gpu(const char *root);

/* The kinds of hardware that MPI libraries search for. */
enum hardware {
    HARDWARE_NETWORK = 1 << 0, /* any card that is more than Ethernet with sockets */
    HARDWARE_PSM = 1 << 1,     /* among those, Omni-Path and TrueScale */
    HARDWARE_GPU = 1 << 2,
    HARDWARE_COPY = 1 << 3, /* xpmem and knem, which copy between processes */
    HARDWARE_ALL = (1 << 4) - 1
};

/* The kinds of which there is no device, in whatever state. */
unsigned inventory_absent(const char *root);

/* The active ports, if there are several cards and a rank could do with any one. Else none. */
void inventory_ports(const char *root, struct pin_device_names *ports);
