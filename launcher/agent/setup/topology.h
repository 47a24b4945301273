/* This host's topology with its I/O devices, read once so that no rank's library need do so. */
#pragma once

#include <hwloc.h>

/* Within the job's cpuset. Each is made by the first call, and lasts until the process exits. */
hwloc_topology_t topology_of_host(void);
const char *topology_xml(void);                   /* NULL if it cannot be had */
const char *topology_file_in(const char *folder); /* the same */

/* The same for the whole host, for a reader that applies its own cpuset. */
const char *topology_whole_file_in(const char *folder);
