/* The machine as placement sees it: a flat list of cores, read through hwloc. */
#pragma once

#include "libpin/sys/cpuset.h"

enum pin_level {
    PIN_LEVEL_MACHINE,
    PIN_LEVEL_PACKAGE,
    PIN_LEVEL_NUMA,
    PIN_LEVEL_L3,
    PIN_LEVEL_L2,
    PIN_LEVEL_L1,
    PIN_LEVEL_CORE,
    PIN_LEVEL_THREAD,
    PIN_LEVELS
};

/* The cores from `first` up to, but without, `end`. Each object's cores are such a run. */
struct pin_span {
    size_t first, end;
};

struct pin_core {
    hwloc_bitmap_t cpus;
    unsigned package;                /* hwloc's logical index */
    unsigned numa;                   /* the operating system's number of its own or nearest node */
    unsigned slowness;               /* 0 for the fastest kind of core, more for efficiency cores */
    size_t first_thread, end_thread; /* in topo->threads */

    /* Its object at each level. A missing package is the machine; a missing L3 cache is the
     * package's part of the NUMA node; a missing L2 or L1 cache, like a thread, is the core. */
    struct pin_span span[PIN_LEVELS];
};

struct pin_thread {
    unsigned cpu;
    size_t core;
};

enum pin_vendor { PIN_VENDOR_NVIDIA, PIN_VENDOR_AMD, PIN_VENDOR_INTEL, PIN_VENDORS };
extern const char *const pin_vendor_names[]; /* ends with NULL */

/* A GPU's PCI address ("0000:c1:00.0"), or an InfiniBand card's port ("mlx5_0:1"). */
struct pin_device_name {
    char text[72];
};

struct pin_device {
    struct pin_device_name name;
    struct pin_span near;
    enum pin_vendor vendor; /* of a GPU */
    unsigned number;        /* of a GPU, among its vendor's */
    unsigned tiles;         /* of a GPU: the parts that its runtime can show as GPUs */
    bool active;            /* of a port: it was up, and on InfiniBand, when it was found */
};

struct pin_devices {
    struct pin_device *items;
    size_t count;
};

struct pin_topo {
    hwloc_topology_t hwloc;
    bool pretend;           /* read from a description, not from this machine */
    hwloc_bitmap_t cpus;    /* every online CPU; of a pretend machine, those it allows */
    hwloc_bitmap_t offline; /* CPUs that exist but belong to no core */
    struct pin_core *cores; /* in hwloc's order */
    size_t ncores;
    struct pin_thread *threads; /* in hwloc's order */
    size_t nthreads;
    int *thread_of;                      /* by CPU; read it through pin_topo_thread_of() */
    hwloc_bitmap_t mems;                 /* the NUMA nodes that have memory */
    struct hwloc_distances_s *distances; /* between NUMA nodes, or NULL */

    bool has_devices;
    struct pin_devices gpus; /* by vendor, then number; claims name them by their index here */
    struct pin_devices ports;
};

/* `description` is an hwloc XML file or synthetic string. NULL reads the whole of this machine,
 * whatever cpuset the caller is in. The caller ends the result with pin_topo_free(). */
struct pin_topo *pin_topo_load(const char *description, struct pin_error *err);
void pin_topo_free(struct pin_topo *topo); /* accepts NULL */

/* Finds the GPUs and network cards, once. This takes many times longer than pin_topo_load(), so
 * it is left until pin_request_needs_devices() says so. `cores` and `cpus` stay as they are. */
int pin_topo_load_devices(struct pin_topo *topo, struct pin_error *err);

/* The index in topo->cores of the core that has this CPU, or -1. */
int pin_topo_core_of(const struct pin_topo *topo, int cpu);

/* How many cores have one of these CPUs. */
size_t pin_topo_count_cores(const struct pin_topo *topo, hwloc_const_bitmap_t cpus);
int pin_topo_thread_of(const struct pin_topo *topo, int cpu); /* likewise, in topo->threads */

/* Adds to `mems` the core's own NUMA node or, if that is not in `among`, the nearest that are.
 * Returns -1 if memory ran out. */
int pin_topo_add_near_mems(const struct pin_topo *topo, size_t core, hwloc_const_bitmap_t among,
                           hwloc_bitmap_t mems);

static inline bool pin_span_holds(struct pin_span outer, struct pin_span inner)
{
    return outer.first <= inner.first && inner.end <= outer.end;
}
