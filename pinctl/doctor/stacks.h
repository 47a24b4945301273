/* Busy threads that are pinned onto each other, and where they could go. Pure. */
#ifndef PINCTL_DOCTOR_STACKS_H
#define PINCTL_DOCTOR_STACKS_H

#include "pinctl/doctor/sample.h"

/* Sets of CPUs that have too few cores for the busy threads confined to them. One may lie inside
 * another. */
struct stacks {
    hwloc_bitmap_t *sets;
    size_t count;
};

/* The caller clears *stacks whatever the result. */
int stacks_find(struct stacks *stacks, const struct sample *sample, struct pin_error *err);
void stacks_clear(struct stacks *stacks);

/* How many of the suspect's busy threads are confined to these CPUs. */
size_t stack_threads(hwloc_const_bitmap_t stack, const struct suspect *suspect);

/* The narrowest that it is in, alone or with other processes as asked, and that is still too
 * small for the threads as the sample has them now. NULL if there is none. */
hwloc_const_bitmap_t stacks_holding(const struct stacks *stacks, const struct sample *sample,
                                    const struct suspect *suspect, bool alone);

/* Sets `room` to the vacant CPUs that it may use, outside the stack. -1 if memory ran out. */
int stack_room(hwloc_const_bitmap_t stack, const struct sample *sample,
               const struct suspect *suspect, hwloc_bitmap_t room);

#endif
