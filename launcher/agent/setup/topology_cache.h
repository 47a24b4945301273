/* The whole of this host as hwloc's XML: with its I/O devices, and with no cgroup's limits. Listing
 * the devices takes longer than the rest of MPI_Init, so the result is kept for the user's next
 * launch, until the kernel reports a change of any device. */
#pragma once

#include <hwloc.h>

/* For the caller to free, or NULL if hwloc fails. */
char *topology_cache_read(void);

/* One that is yet to be loaded, without hwloc's slow plugins. */
hwloc_topology_t topology_create(void);

/* As XML, for the caller to free; or NULL. */
char *topology_export(hwloc_topology_t topology);
