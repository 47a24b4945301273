/* Placing ranks that claim memory on the NUMA nodes that have it. */
#pragma once

#include "libpin/place/occupancy.h"
#include "libpin/place/rules.h"

/* The bytes that these NUMA nodes have in all, and free. */
int64_t pin_nodes_total(const struct pin_topo *topo, hwloc_const_bitmap_t nodes);
int64_t pin_nodes_free(const struct pin_free_memory *memory, hwloc_const_bitmap_t nodes);
int64_t pin_node_free(const struct pin_free_memory *memory, unsigned node);

/* Takes `bytes` from the nodes, from each in proportion to what it has free. */
void pin_nodes_take(struct pin_free_memory *memory, hwloc_const_bitmap_t nodes, int64_t bytes);

/* Refuses a request for more than its NUMA nodes have in all. */
int pin_check_memory(const struct pin_view *view, const struct pin_request *request,
                     struct pin_error *err);

/* Adds to `taken` so many free cores that no NUMA node has cores for more ranks than it has memory
 * for. Fails if memory ran out. */
int pin_withhold_cores(const struct pin_view *view, const struct pin_rules *rules,
                       const struct pin_request *request, const struct pin_occupancy *occupancy,
                       hwloc_bitmap_t taken);

/* Adds the nearest other NUMA nodes to each domain whose own have too little free, with a warning.
 */
int pin_spill_memory(const struct pin_view *view, const struct pin_request *request,
                     const struct pin_free_memory *memory, struct pin_placement *placement,
                     struct pin_error *err);
