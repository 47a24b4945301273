/* Getting a topology out of hwloc. */
#pragma once

#include "libpin/sys/cpuset.h"

/* `description` is as for pin_topo_load(). The caller destroys the result. */
hwloc_topology_t pin_hwloc_read(const char *description, bool with_devices, struct pin_error *err);
