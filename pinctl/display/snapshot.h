/* A node's status, read for drawing: its cores in order, each with a mark for who is on it. */
#pragma once

#include "libpin/sys/json.h"

enum core_state {
    CORE_FREE,
    CORE_CLAIMED,
    CORE_RESERVED,
    CORE_FOREIGN,
    CORE_DRAINED,
    CORE_OFFLINE,
    CORE_UNKNOWN, /* a state of a later release */
    CORE_STATES,
};

struct core_state_info {
    const char *name; /* in the status */
    char sign;
    const char *meaning;
    const char *style;
};
extern const struct core_state_info core_states[CORE_STATES];

enum { CORE_NO_PLACE = INT32_MAX, CORE_SIGN_SHARED = '+' };

struct snapshot_core {
    json_object *json;
    const char *cpus;
    int index;
    int package, numa; /* or CORE_NO_PLACE */
    enum core_state state;
    char mark[24]; /* the label of the innermost job, then signs */
    const char *style;
};

struct snapshot {
    json_object *status;         /* borrowed */
    struct snapshot_core *cores; /* by package and NUMA node */
    size_t ncores;
    size_t njobs;
    json_object *job_indexes; /* by id */
    size_t in_state[CORE_STATES];
};

/* *err must hold no failure yet. The caller clears *node, whatever the result. */
int snapshot_read(struct snapshot *snapshot, json_object *status, struct pin_error *err);
void snapshot_clear(struct snapshot *snapshot);

/* The id of one of the jobs on a core of the status. */
const char *core_job_id(json_object *core, size_t index);

/* The index of a job in the status, or snapshot->njobs. */
size_t snapshot_find_job(const struct snapshot *snapshot, const char *id);

/* The label of the job with this index: A to Z, then AA and so on. */
struct job_label {
    char text[16];
    const char *style;
};
struct job_label job_label(size_t index);

/* Adds the CPUs of one of the status's cores to a set. Records a failure in *err. */
void core_add_cpus(hwloc_bitmap_t cpus, json_object *core, struct pin_error *err);
