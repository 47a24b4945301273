/* Watching the node, to fill a sample. */
#pragma once

#include "libpin/sys/procscan.h"
#include "pinctl/sample/sample.h"

/* Looks at the node's threads and CPUs. What they did is known from the second look on. */
struct observer {
    struct pin_topo *topo;
    struct pin_procscan scan;
    struct pin_cputime *before, *after; /* by CPU, at the last two looks */
    size_t ncpus;
};

/* Takes the first look. The caller clears *observer whatever the result. */
int observer_init(struct observer *observer, struct pin_error *err);
void observer_clear(struct observer *observer);

int observer_look(struct observer *observer, struct pin_error *err);

/* Who is pinned where and what is free, between the last two looks. Both of these functions leave
 * *sample for the caller to clear, whatever the result. */
int observe_placement(struct observer *observer, struct sample *sample, struct pin_error *err);

/* Everything, which takes a second, or three if a process grows. */
int observe_all(struct observer *observer, struct sample *sample, struct pin_error *err);
