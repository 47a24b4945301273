/* Finding stacks: sets of CPUs with more busy threads pinned to them than they have cores. */
#pragma once

#include "pinctl/sample/sample.h"

/* One stack may lie inside another. */
struct stacks {
    hwloc_bitmap_t *sets;
    size_t count;
};

/* The caller clears *stacks whatever the result. */
int stacks_find(struct stacks *stacks, const struct sample *sample, struct pin_error *err);
void stacks_clear(struct stacks *stacks);

/* How many of the process's busy threads are confined to these CPUs. */
size_t stack_threads(hwloc_const_bitmap_t stack, const struct process *process);

/* The narrowest that it is in, alone or with other processes as asked, and that is still too
 * small for the threads as the sample has them now. NULL if there is none. */
hwloc_const_bitmap_t stacks_holding(const struct stacks *stacks, const struct sample *sample,
                                    const struct process *process, bool alone);

/* Sets `room` to the free CPUs that it may use, outside the stack. -1 if memory ran out. */
int stack_room(hwloc_const_bitmap_t stack, const struct sample *sample,
               const struct process *process, hwloc_bitmap_t room);
