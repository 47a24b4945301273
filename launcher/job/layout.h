/* Which rank runs where, as every agent is told at the launch. */
#pragma once

#include "launcher/job/plan.h"

/* Consecutive ranks of one segment on one host. */
struct run {
    size_t first, count;
    size_t node_id; /* the hosts that have ranks are numbered by their lowest */
    size_t segment;
};

struct layout {
    struct world_info world_info; /* here it owns the notes and the rendezvous */
    size_t size;
    struct run *runs; /* by rank */
    size_t nruns;
    struct strings names; /* by node id */
};

json_object *layout_to_json(const struct plan *plan, const struct job *job);

/* The caller clears *layout, whatever the result. */
int layout_from_json(struct layout *layout, json_object *json, struct pin_error *err);
void layout_clear(struct layout *layout);

/* `rank` is below layout->size. */
const struct run *layout_run_of(const struct layout *layout, size_t rank);
