/* Choosing new cores for a stacked process. Pure. */
#ifndef PINCTL_DOCTOR_PLAN_H
#define PINCTL_DOCTOR_PLAN_H

#include "pinctl/doctor/sample.h"

/* Sets `to` to as many vacant cores as it has now, in the NUMA node of its memory if they can be;
 * or empties it, if there are too few even for its busy threads. */
int plan_choose(const struct sample *sample, const struct suspect *suspect,
                hwloc_const_bitmap_t stack, hwloc_bitmap_t to, struct pin_error *err);

/* Sets `mask` to what a thread that has it now should get. Threads that had cores of their own
 * within the process keep them. Like the next, it returns -1 if memory ran out. */
int plan_translate(const struct sample *sample, const struct suspect *suspect,
                   hwloc_const_bitmap_t to, hwloc_bitmap_t mask);

/* Makes the sample show the move. */
int plan_apply(struct sample *sample, struct suspect *suspect, hwloc_const_bitmap_t to);

#endif
