/* This host's topology within the job's cpuset, read once so that no rank's library need do so. */
#pragma once

#include <hwloc.h>

/* Each is made by the first call, and lasts until the process exits. They have no I/O devices. */
hwloc_topology_t topology_of_host(void);
const char *topology_xml(void);                   /* NULL if it cannot be had */
const char *topology_file_in(const char *folder); /* the same */
