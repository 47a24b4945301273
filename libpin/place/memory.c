#include "libpin/place/memory.h"

int64_t pin_nodes_total(const struct pin_topo *topo, hwloc_const_bitmap_t nodes)
{
    int64_t total = 0;
    PIN_FOREACH (node, nodes) {
        hwloc_obj_t object = hwloc_get_numanode_obj_by_os_index(topo->hwloc, (unsigned)node);
        if (object)
            total += (int64_t)MIN(object->attr->numanode.local_memory, (uint64_t)PIN_MAX_MEMORY);
    }
    return total;
}

int64_t pin_node_free(const struct pin_free_memory *memory, unsigned node)
{
    return node < PIN_MAX_NUMA_NODES ? memory->bytes[node] : 0;
}

int64_t pin_nodes_free(const struct pin_free_memory *memory, hwloc_const_bitmap_t nodes)
{
    int64_t sum = 0;
    PIN_FOREACH (node, nodes)
        sum += pin_node_free(memory, (unsigned)node);
    return sum;
}

void pin_nodes_take(struct pin_free_memory *memory, hwloc_const_bitmap_t nodes, int64_t bytes)
{
    int64_t left = pin_nodes_free(memory, nodes);
    bytes = MIN(bytes, left);
    PIN_FOREACH (node, nodes) {
        int64_t has = pin_node_free(memory, (unsigned)node);
        if (has == 0)
            continue;
        int64_t part = MIN((int64_t)((double)has / (double)left * (double)bytes), has);
        memory->bytes[node] -= part;
        bytes -= part;
        left -= has;
    }
}

int pin_check_memory(const struct pin_view *view, const struct pin_request *request,
                     struct pin_error *err)
{
    int64_t needed = pin_request_memory(request);
    int64_t total = needed ? pin_nodes_total(view->topo, view->mems) : 0;
    if (needed <= total)
        return 0;
    bool has_all = hwloc_bitmap_isequal(view->mems, view->topo->mems);
    return pin_fail(err, PIN_INVALID,
                    "the job claims %s of memory here, and %s only %s; claim less, or use more "
                    "hosts",
                    pin_size_text(needed).text,
                    has_all ? "this node has" : "the NUMA nodes that it may use have",
                    pin_size_text(total).text);
}

/* The most cores that so many ranks could need. */
static size_t cores_for(const struct pin_rules *rules, size_t nranks)
{
    size_t most = 0;
    for (const struct pin_rule *it = rules->items; it < rules->items + rules->count; it++) {
        size_t units_a_core = it->by_thread ? MAX(it->threads_a_core, 1) : 1;
        if (it->fills && nranks > 0)
            return SIZE_MAX;
        most = MAX(most, nranks * it->width / units_a_core);
    }
    return most;
}

static bool is_dearer(const struct pin_penalty *penalties, size_t core, size_t other)
{
    return penalties && (PIN_COMPARE(penalties[core].holders, penalties[other].holders)
                             ?: PIN_COMPARE(penalties[core].noise, penalties[other].noise)) > 0;
}

/* Takes the dearest free cores of the span, until `most` are left. */
static int leave_cores(const struct pin_view *view, const struct pin_penalty *penalties,
                       struct pin_span span, size_t most, hwloc_bitmap_t taken)
{
    for (;;) {
        size_t nfree = 0, dearest = span.first;
        for (size_t c = span.first; c < span.end; c++) {
            if (!pin_count_threads(view->topo, c, view->usable) ||
                pin_view_is_taken(view, c, taken))
                continue;
            if (nfree++ == 0 || !is_dearer(penalties, dearest, c))
                dearest = c;
        }
        if (nfree <= most)
            return 0;
        if (pin_set_add(taken, view->topo->cores[dearest].cpus) < 0)
            return -1;
    }
}

int pin_withhold_cores(const struct pin_view *view, const struct pin_rules *rules,
                       const struct pin_request *request, const struct pin_occupancy *occupancy,
                       hwloc_bitmap_t taken)
{
    const struct pin_topo *topo = view->topo;
    hwloc_bitmap_t near = hwloc_bitmap_alloc();
    int result = near ? 0 : -1;
    for (struct pin_span span = {0}; result == 0 && span.end < topo->ncores;) {
        span = topo->cores[span.end].span[PIN_LEVEL_NUMA];
        hwloc_bitmap_zero(near);
        result = pin_topo_add_near_mems(topo, span.first, view->mems, near);
        size_t nranks = (size_t)(pin_nodes_free(occupancy->memory, near) / request->memory);
        if (result == 0 && nranks < pin_request_nranks(request))
            result = leave_cores(view, occupancy->penalties, span, cores_for(rules, nranks), taken);
    }
    hwloc_bitmap_free(near);
    return result;
}

/* Returns how many times it had to reach further, or -1. `others` is scratch. */
static int spill(const struct pin_view *view, const struct pin_free_memory *memory, int64_t bytes,
                 struct pin_domain *domain, hwloc_bitmap_t others)
{
    size_t core = pin_next_core(view->topo, 0, domain->cpus);
    int steps = 0;
    for (; pin_nodes_free(memory, domain->mems) < bytes; steps++) {
        if (hwloc_bitmap_andnot(others, view->mems, domain->mems) < 0)
            return -1;
        if (core == view->topo->ncores || pin_nodes_free(memory, others) == 0)
            break;
        if (pin_topo_add_near_mems(view->topo, core, others, domain->mems) < 0)
            return -1;
    }
    return steps;
}

int pin_spill_memory(const struct pin_view *view, const struct pin_request *request,
                     const struct pin_free_memory *memory, struct pin_placement *placement,
                     struct pin_error *err)
{
    struct pin_free_memory left = *memory;
    hwloc_bitmap_t scratch = hwloc_bitmap_alloc();
    int steps = scratch ? 0 : -1;
    size_t nspilled = 0;
    for (size_t r = 0; steps >= 0 && r < placement->nranks; r++) {
        /* A rank that is larger than its node is no surprise. */
        bool is_small = request->memory <= pin_nodes_total(view->topo, placement->domains[r].mems);
        steps = spill(view, &left, request->memory, &placement->domains[r], scratch);
        nspilled += steps > 0 && is_small;
        pin_nodes_take(&left, placement->domains[r].mems, request->memory);
    }
    hwloc_bitmap_free(scratch);
    if (nspilled > 0 && !*placement->warning)
        pin_placement_warn(placement,
                           "too little memory is free near the cores of %zu rank%s, so some will "
                           "come from other NUMA nodes, which is slower",
                           nspilled, PIN_PLURAL(nspilled));
    return steps < 0 ? pin_fail_memory(err) : 0;
}
