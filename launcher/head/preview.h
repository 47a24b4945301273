/* What --dry-run shows. */
#pragma once

#include "launcher/job/plan.h"

/* Prints a table or JSON on stdout. There is a placement for each of plan->parts; printing their
 * warnings is left to the caller. */
void preview_print(const struct job *job, const struct plan *plan,
                   const struct pin_placement placements[], const struct strings *tuning);

/* The whole of --dry-run --topology, messages included. Returns pinrun's exit status. */
int preview_pretend(const struct job *job);
