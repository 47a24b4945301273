/* What a job asks of one host. Zero is the default of every field, NULL that of every set. */
#pragma once

#include "libpin/sys/json.h"
#include "libpin/topo/topo.h"

enum { PIN_MAX_HOST_RANKS = 16384, PIN_MAX_DEVICES = 256 };

/* Of one claim. Sums over thousands of claims still fit. */
#define PIN_MAX_MEMORY ((int64_t)1 << 50)

enum pin_order {
    PIN_ORDER_BALANCED,   /* over the NUMA nodes and L3 caches, neighbours side by side */
    PIN_ORDER_PACKED,     /* from the first free core */
    PIN_ORDER_IN_TURN,    /* one rank to each object of `level`, and round again */
    PIN_ORDER_PER_OBJECT, /* `per_object` consecutive ranks in each object of `level` */
    PIN_ORDER_CPU_NUMBER, /* one CPU a rank, in the operating system's order */
};

enum pin_unit {
    PIN_UNIT_CORE,
    PIN_UNIT_THREAD,         /* ranks are bound to hardware threads; whole cores are claimed */
    PIN_UNIT_THREAD_AS_CORE, /* the width counts hardware threads, rounded up to cores */
};

enum pin_numbering {
    PIN_NUMBERING_OS,      /* CPUs, as taskset shows them */
    PIN_NUMBERING_LOGICAL, /* cores of the allowed set in hwloc's order; threads with that unit */
    PIN_NUMBERING_PACKAGE, /* the same within `package`, where NULL `numbers` means all */
};

struct pin_named {
    enum pin_numbering numbering;
    unsigned package;
    hwloc_bitmap_t numbers;
};

/* Consecutive ranks that are placed by the same rule. */
struct pin_group {
    size_t nranks;
    size_t width; /* units a rank; 0 is one, or a share of the `fill` object */
    enum pin_unit unit;
    bool width_is_guess; /* nobody asked for it, so it shrinks to fit, and follows use */
    enum pin_order order;
    enum pin_level level;
    size_t per_object;
    bool rank_by_core; /* number the domains in hwloc's order, however they were chosen */
    bool fills;        /* the ranks in each object of `fill` divide its free cores evenly */
    enum pin_level fill;
    struct pin_named *named; /* a domain a rank, reused if too few; overrides the above */
    size_t nnamed;
    struct pin_named pool; /* place only within these, unless `numbers` is NULL */
    size_t gpus;           /* a rank */
};

enum pin_crowding {
    PIN_CROWDING_WARN, /* about more ranks than the node has cores */
    PIN_CROWDING_ALLOW,
    PIN_CROWDING_REFUSE,
};

struct pin_device_names {
    struct pin_device_name *items;
    size_t count;
};

struct pin_request {
    struct pin_group *groups;
    size_t ngroups;
    enum pin_crowding crowding;
    bool floating;      /* claim no cores: ranks float over the free ones */
    bool yields;        /* it comes after other waiters, and is told when to give way to one */
    bool listens;       /* its client asks for news when the daemon closes its connection */
    bool movable;       /* and follows when the claim has changed */
    bool takes_turns;   /* it waits only for jobs that are busy, and narrows guesses to start */
    bool spares_others; /* it shares no core on which another user's job is busy */
    bool divides;       /* ranks with a guess but no width divide the free cores */
    bool doubts_guess;  /* its program is not known to run threads */
    size_t most_cores;  /* that guesses may grow to where nothing confines it; 0 for any */
    size_t guess_limit; /* set for one placement: the widest guess, and the width of `divides` */
    int64_t memory;     /* bytes to claim for each rank */
    hwloc_bitmap_t excluded; /* CPUs whose cores are left out */

    /* What the caller was given on this host; NULL is all. */
    hwloc_bitmap_t allowed;
    hwloc_bitmap_t allowed_mems;
    hwloc_bitmap_t allowed_gpus[PIN_VENDORS]; /* numbered like a domain's */
    bool counts_tiles; /* each tile of a card is a GPU with a number; a claim still has whole cards
                        */

    /* This host's devices as the caller finds them. A pretend machine has its own instead. */
    struct pin_device_names gpus;  /* in its runtime's order; none means as the topology has it */
    struct pin_device_names ports; /* the InfiniBand ports among which ranks are to choose */
};

/* Free what the structure owns, and zero it. */
void pin_group_clear(struct pin_group *group);
void pin_request_clear(struct pin_request *request);

/* Whether they differ at most in their ranks and named CPUs. */
bool pin_groups_alike(const struct pin_group *a, const struct pin_group *b);

/* Whether the user named its CPUs, or those that it chooses from. */
bool pin_group_is_named(const struct pin_group *group);

/* Whether the group's ranks lend cores and gain them, as they use their threads. */
bool pin_request_follows_use(const struct pin_request *request, const struct pin_group *group);

/* The units that each of a group's ranks gets, before guesses shrink to fit the node. */
size_t pin_request_width(const struct pin_request *request, const struct pin_group *group);

size_t pin_request_nranks(const struct pin_request *request);
size_t pin_request_ngpus(const struct pin_request *request);

/* The bytes that all its ranks claim together. The request must have passed the check below. */
int64_t pin_request_memory(const struct pin_request *request);

/* Refuses more than PIN_MAX_HOST_RANKS or PIN_MAX_MEMORY. */
int pin_request_check(const struct pin_request *request, struct pin_error *err);

/* Whether pin_topo_load_devices() must come before placing this request. */
bool pin_request_needs_devices(const struct pin_request *request);

json_object *pin_request_to_json(const struct pin_request *request);

/* Refuses whatever pin_place() could not safely be given. A failure leaves *request zeroed. */
int pin_request_from_json(struct pin_request *request, json_object *json, struct pin_error *err);
