/* The answer to a request: a domain for each rank. */
#pragma once

#include "libpin/sys/json.h"
#include "libpin/topo/topo.h"

struct pin_domain {
    hwloc_bitmap_t cpus;
    hwloc_bitmap_t mems; /* the NUMA nodes that its memory should come from */
    hwloc_bitmap_t gpus; /* numbered as their vendor does; may be empty */
    size_t width;        /* cores, or hardware threads where the request counts those */
    char *ports; /* the nearest InfiniBand ports ("mlx5_0:1,mlx5_1:1"); NULL if any will do */
};

struct pin_placement {
    struct pin_domain *domains; /* in the order of the request's ranks */
    size_t nranks;
    hwloc_bitmap_t cpus; /* to claim: the domains' whole cores, as far as they are allowed */
    hwloc_bitmap_t gpus; /* to claim, as indexes in topo->gpus */
    enum pin_vendor gpu_vendor;
    bool crowded;      /* the job has more ranks or threads than cores */
    bool doubled;      /* some ranks take turns on a hardware thread, so idle ones should yield */
    char warning[256]; /* for the user, or empty */
};

/* Makes `nranks` empty domains. A failure leaves *placement zeroed. */
int pin_placement_init(struct pin_placement *placement, size_t nranks, struct pin_error *err);

/* A failure leaves *copy zeroed. */
int pin_placement_copy(struct pin_placement *copy, const struct pin_placement *placement,
                       struct pin_error *err);

/* Replaces the warning: a launch gets only one. */
void pin_placement_warn(struct pin_placement *placement, const char *format, ...) PIN_PRINTF(2, 3);

/* Frees what the structure owns, and zeroes it. */
void pin_placement_clear(struct pin_placement *placement);

json_object *pin_placement_to_json(const struct pin_placement *placement);

/* A failure leaves *placement zeroed. */
int pin_placement_from_json(struct pin_placement *placement, json_object *json,
                            struct pin_error *err);
