/* Which MPI library the ranks have really loaded, behind whatever wrapper or interpreter. */
#pragma once

#include <stdbool.h>

/* Whether a descendant of this process has any, or Intel's. They read every one's maps, so they are
 * slow. */
bool loaded_any_mpi(void);
bool loaded_intel_mpi(void);
