/* Symbols as their programmers wrote them. The caller frees the results. */
#pragma once

#include <stdbool.h>

/* "ns::Grid::step" for C++, without parameters; "solver::step" for a Fortran module's. */
char *name_demangle(const char *symbol);

/* Whether name_demangle() tells more of it than its plain name would. */
bool name_has_scope(const char *symbol);

/* "MPI_Recv" for PMPI_Recv, mpi_recv_f08_ and the like; NULL if it is no MPI call. */
char *name_of_mpi_call(const char *name);

/* "sleep" for the C library's __sleep, and the like. */
char *name_of_runtime_call(const char *name);
