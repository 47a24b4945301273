/* A node's status, read for drawing: its cores in order, each with a mark for who is on it. */
#ifndef PINCTL_NODE_H
#define PINCTL_NODE_H

#include "libpin/sys/json.h"

enum node_state {
    NODE_FREE,
    NODE_CLAIMED,
    NODE_RESERVED,
    NODE_FOREIGN,
    NODE_DRAINED,
    NODE_OFFLINE,
    NODE_UNKNOWN, /* a state of a later release */
    NODE_STATES,
};

struct node_look {
    const char *name; /* in the status */
    char sign;
    const char *meaning;
    const char *style;
};
extern const struct node_look node_looks[NODE_STATES];

enum { NODE_NOWHERE = INT32_MAX, NODE_SIGN_SHARED = '+' };

struct node_core {
    json_object *json;
    const char *cpus;
    int index;
    int package, numa; /* or NODE_NOWHERE */
    enum node_state state;
    char mark[24]; /* the label of the innermost job, then signs */
    const char *style;
};

struct node {
    json_object *status;     /* borrowed */
    struct node_core *cores; /* by package and NUMA node */
    size_t ncores;
    size_t njobs;
    size_t in_state[NODE_STATES];
};

/* *err must hold no failure yet. The caller clears *node, whatever the result. */
int node_read(struct node *node, json_object *status, struct pin_error *err);
void node_drop(struct node *node);

/* The id of one of the jobs on a core of the status. */
const char *node_holder(json_object *core, size_t index);

/* The index of a job in the status, or node->njobs. */
size_t node_find_job(const struct node *node, const char *id);

/* How the picture knows the job with this index: as A to Z, then AA and so on. */
struct node_label {
    char text[16];
    const char *style;
};
struct node_label node_label_job(size_t index);

/* Adds the CPUs of one of the status's cores to a set. Records a failure in *err. */
void node_add_cpus(hwloc_bitmap_t cpus, json_object *core, struct pin_error *err);

#endif
