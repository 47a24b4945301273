/* Moving a process with all its threads. */
#pragma once

#include "pinctl/sample/sample.h"

enum move_result {
    MOVE_FAILED = -1,
    MOVE_DONE,
    MOVE_TAKEN, /* a job got one of the cores first */
    MOVE_STALE, /* the process has ended, or somebody else has moved it */
};

/* Claims the cores for as long as the move takes, so that no launch gets them meanwhile. From then
 * on the daemon sees the process on them. */
enum move_result move_process(const struct sample *sample, const struct process *process,
                              hwloc_bitmap_t to, struct pin_error *err);
