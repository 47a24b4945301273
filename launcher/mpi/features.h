/* What the libraries under an MPI installation were built to do, as their files show it. `env` is
 * the program's. Where a file cannot be found, each gives the answer that leaves things alone. */
#pragma once

#include "launcher/mpi/installation.h"

bool features_has_text(const char *path, const char *text);

/* Whether its libfabric may have a provider that Open MPI would take on plain Ethernet. */
bool features_ofi_needs_no_card(const struct installation *mpi, const struct strings *env);

/* Whether the loader brings in a UCX before main(), and that lets its wait for threads be set. */
bool features_ucx_has_grace(const struct installation *mpi, const struct strings *env);

/* Whether its hwloc may ask GPUs' drivers, and so find more than sysfs shows. */
bool features_hwloc_asks_gpus(const struct installation *mpi, const struct strings *env);

/* Whether it searches the host with hwloc 2, and asks no launcher first, as MPICH did until 4.0. */
bool features_searches_host(const struct installation *mpi);

/* Whether `path` leads libfabric to no provider but those of the installation. */
bool features_has_only_own_providers(const struct installation *mpi, const char *path);
