#include "launcher/job/layout.h"

#include <stdlib.h>

/* How many ranks from `first` on are of this node and segment. */
static size_t run_length(const struct run by_rank[], size_t size, size_t first, size_t node_id,
                         size_t segment)
{
    size_t end = first;
    while (end < size && by_rank[end].node_id == node_id && by_rank[end].segment == segment)
        end++;
    return end - first;
}

/* Like runs on successive hosts make one entry. Every agent reads this, and ranks that are
 * distributed by turns would otherwise have an entry each. */
static json_object *runs_to_json(const struct run by_rank[], size_t size)
{
    json_object *runs = json_object_new_array();
    for (size_t first = 0; first < size;) {
        size_t node_id = by_rank[first].node_id, segment = by_rank[first].segment;
        size_t count = run_length(by_rank, size, first, node_id, segment), nnodes = 0;
        for (; run_length(by_rank, size, first, node_id + nnodes, segment) == count; nnodes++)
            first += count;
        pin_json_append(&runs,
                        PIN_OBJECT({"n", pin_json_int(count)}, {"share", pin_json_int(node_id)},
                                   {"shares", pin_json_int(nnodes)},
                                   {"segment", pin_json_int(segment)}));
    }
    return runs;
}

json_object *layout_to_json(const struct plan *plan, const struct job *job)
{
    struct run *by_rank = xcalloc(plan->size, sizeof *by_rank);
    json_object *names = json_object_new_array();
    for (size_t s = 0; s < plan->nparts; s++) {
        const struct planned_part *part = &plan->parts[s];
        pin_json_append(&names, pin_json_text(job->hosts.items[part->host]));
        for (size_t i = 0; i < part->nranks; i++)
            by_rank[part->ranks[i].rank] =
                (struct run){.node_id = s, .segment = part->ranks[i].segment};
    }
    json_object *runs = runs_to_json(by_rank, plan->size);
    free(by_rank);
    return must(PIN_OBJECT(
        {"names", names}, {"runs", runs}, {"world", pin_json_int(plan->world_info.world)},
        {"universe", pin_json_int(plan->world_info.universe)},
        {"absent", pin_json_int(plan->world_info.absent_hardware)},
        {plan->world_info.notes ? "notes" : NULL, json_object_get(plan->world_info.notes)},
        {plan->world_info.rendezvous ? "rendezvous" : NULL,
         json_object_get(plan->world_info.rendezvous)}));
}

static void add_runs(struct layout *layout, json_object *entry, struct pin_error *err)
{
    int64_t nnames = (int64_t)layout->names.count;
    struct run run = {.count = (size_t)pin_get_int(entry, "n", JOB_MAX_RANKS, err),
                      .node_id = (size_t)pin_get_int(entry, "share", nnames - 1, err),
                      .segment = (size_t)pin_get_int(entry, "segment", JOB_MAX_SEGMENTS, err)};
    int64_t nnodes = pin_get_int(entry, "shares", nnames - (int64_t)run.node_id, err);
    for (; nnodes > 0 && run.count > 0 && layout->size <= JOB_MAX_RANKS; nnodes--, run.node_id++) {
        run.first = layout->size;
        layout->runs = xgrow(layout->runs, layout->nruns, sizeof *layout->runs);
        layout->runs[layout->nruns++] = run;
        layout->size += run.count;
    }
}

int layout_from_json(struct layout *layout, json_object *json, struct pin_error *err)
{
    *err = (struct pin_error){0};
    *layout = (struct layout){.names = strings_from_json(json, "names")};
    layout->world_info = (struct world_info){
        .world = (size_t)pin_get_int(json, "world", MAX_WORLDS, err),
        .universe = (size_t)pin_get_int(json, "universe", JOB_MAX_RANKS, err),
        .absent_hardware = (unsigned)pin_get_int(json, "absent", INT32_MAX, NULL),
        .notes = json_object_get(pin_get(json, "notes")),
        .rendezvous = json_object_get(pin_get(json, "rendezvous"))};
    for (size_t i = 0; i < pin_get_length(json, "runs", err); i++)
        add_runs(layout, pin_get_item(json, "runs", i), err);
    json_object *notes = layout->world_info.notes;
    if (layout->size == 0 || layout->size > JOB_MAX_RANKS ||
        (notes && !json_object_is_type(notes, json_type_object)))
        return pin_fail(err, PIN_INVALID, "the layout of the ranks is malformed");
    return err->code ? -1 : 0;
}

void layout_clear(struct layout *layout)
{
    strings_clear(&layout->names);
    json_object_put(layout->world_info.notes);
    json_object_put(layout->world_info.rendezvous);
    free(layout->runs);
    *layout = (struct layout){0};
}

static int compare_to_run(const void *key, const void *item)
{
    size_t rank = *(const size_t *)key;
    const struct run *run = item;
    return rank < run->first ? -1 : rank >= run->first + run->count;
}

const struct run *layout_run_of(const struct layout *layout, size_t rank)
{
    return bsearch(&rank, layout->runs, layout->nruns, sizeof *layout->runs, compare_to_run);
}
