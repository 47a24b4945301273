/* Finding the job or reservation that a process runs inside, so that its launches divide that. */
#pragma once

#include "daemon/ledger/ledger.h"

/* Guards a walk up the process tree against a loop, which pids reused meanwhile could make. */
enum { NESTING_MAX_GENERATIONS = 256 };

struct enclosure {
    struct claim *claim;       /* NULL if there is none */
    hwloc_const_bitmap_t cpus; /* the rank's domain where that is known, else the whole claim */
};

/* The nearest claim that was made by `parent`, the parent of `pid`, or by one of its ancestors. */
struct enclosure nesting_by_ancestry(const struct ledger *ledger, pid_t pid, pid_t parent);

bool process_is_alive(const struct process_id *process);

/* The reservation that the process, an ancestor or its session's leader has entered, or NULL. */
struct claim *nesting_reservation_of(const struct ledger *ledger, pid_t pid);

/* Makes a new claim part of the one that its owner runs inside, if any, and narrows its allowed
 * set to match. Ancestry decides; failing that, the job or the batch job that the message names.
 * It must be the same user's. */
int nesting_set_parent(const struct ledger *ledger, struct claim *claim, json_object *message,
                       struct pin_error *err);
