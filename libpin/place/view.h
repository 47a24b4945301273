/* One request's view of the machine: the CPUs that it may use, and what its CPU numbers mean. */
#pragma once

#include "libpin/place/request.h"

struct pin_view {
    const struct pin_topo *topo;
    hwloc_bitmap_t allowed; /* a claim takes all of these that a core has */
    hwloc_bitmap_t usable;  /* those that were not excluded */
    hwloc_bitmap_t mems;
};

/* The caller clears *node, whatever the result. */
int pin_view_init(struct pin_view *view, const struct pin_topo *topo,
                  const struct pin_request *request, struct pin_error *err);
void pin_view_clear(struct pin_view *view);

/* Adds to `cpus` the allowed CPUs that `named` stands for. */
int pin_view_resolve(const struct pin_view *view, const struct pin_named *named, enum pin_unit unit,
                     hwloc_bitmap_t cpus, struct pin_error *err);

/* Adds to `claim` the allowed CPUs of every core that `cpus` touches. Fails if memory ran out. */
int pin_view_widen(const struct pin_view *view, hwloc_const_bitmap_t cpus, hwloc_bitmap_t claim);

/* Whether one of a core's allowed CPUs is in `taken`, which may be NULL. */
bool pin_view_is_taken(const struct pin_view *view, size_t core, hwloc_const_bitmap_t taken);

/* How many of a core's threads are in `cpus`. */
size_t pin_count_threads(const struct pin_topo *topo, size_t core, hwloc_const_bitmap_t cpus);

/* The first core from `core` on that has a CPU in `cpus`, or topo->ncores. */
size_t pin_next_core(const struct pin_topo *topo, size_t core, hwloc_const_bitmap_t cpus);

/* NOLINTBEGIN(bugprone-macro-parentheses): it declares `core` */
#define PIN_FOREACH_CORE(core, topo, cpus) \
    for (size_t core = 0; ((core) = pin_next_core(topo, core, cpus)) < (topo)->ncores; (core)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* Removes from `cpus` the cores that have no CPU in `among`. Fails if memory ran out. */
int pin_keep_cores_of(const struct pin_topo *topo, hwloc_bitmap_t cpus, hwloc_const_bitmap_t among);

/* How many objects of the level have a CPU in `cpus`. */
size_t pin_count_objects(const struct pin_topo *topo, enum pin_level level,
                         hwloc_const_bitmap_t cpus);
