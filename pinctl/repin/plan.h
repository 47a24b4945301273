/* Choosing new cores for a stacked process. Pure. */
#pragma once

#include "pinctl/sample/sample.h"

/* Sets `to` to as many free cores as it has now, in the NUMA node of its memory if possible.
 * Empties `to` if there are too few even for its busy threads. */
int plan_choose(const struct sample *sample, const struct process *process,
                hwloc_const_bitmap_t stack, hwloc_bitmap_t to, struct pin_error *err);

/* Sets `mask` to what a thread that has it now should get. Threads that had cores of their own
 * within the process keep them. Like the next, it returns -1 if memory ran out. */
int plan_translate(const struct sample *sample, const struct process *process,
                   hwloc_const_bitmap_t to, hwloc_bitmap_t mask);

/* Makes the sample show the move. */
int plan_apply(struct sample *sample, struct process *process, hwloc_const_bitmap_t to);
