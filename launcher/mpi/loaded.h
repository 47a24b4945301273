/* Which MPI library the ranks have really loaded, behind whatever wrapper or interpreter. */
#pragma once

#include <stdbool.h>

/* Whether a descendant of this process has Intel MPI. It reads every one's maps, so it is slow. */
bool loaded_intel_mpi(void);
