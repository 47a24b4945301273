/* MPI_UNIVERSE_SIZE: how many ranks the job could have, its own included. Programs spawn as many
 * as it leaves room for, so each of those should find cores of its own. */
#pragma once

#include "launcher/job/plan.h"

/* `spare_cores` is by host: those still free where the plan has ranks. */
size_t universe_size(const struct job *job, const struct plan *plan, const size_t spare_cores[]);
