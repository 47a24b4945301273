#include "launcher/cli/affinity.h"

#include "launcher/util/value.h"

void affinity_clear(struct affinity *affinity)
{
    cpulist_clear(&affinity->bound);
    cpulist_clear(&affinity->listed);
    cpulist_clear(&affinity->pool);
    *affinity = (struct affinity){0};
}

void affinity_bind(struct affinity *affinity, struct binding binding, bool typed)
{
    affinity->binding = binding;
    if (affinity->width_origin == FROM_BINDING)
        affinity->width = 0;
    if (typed) {
        affinity->off_by_variable = false;
        affinity->off_by_option = binding.kind == BIND_NONE;
    } else if (binding.kind == BIND_NONE) {
        affinity->off_by_variable = true;
    }
}

/* The list that gives each rank its CPUs, or NULL. */
static const struct cpulist *named_cpus(const struct affinity *affinity)
{
    if (affinity->pool_ordered || affinity->binding.kind == BIND_POOL_ORDER)
        return &affinity->pool;
    if (affinity->binding.kind == BIND_NAMED)
        return &affinity->bound;
    bool overridden = affinity->binding.is_domain || affinity->binding.kind == BIND_CPU_NUMBER ||
                      affinity->pool.count;
    return affinity->listed.count && !overridden ? &affinity->listed : NULL;
}

static void resolve_order(const struct affinity *affinity, struct pin_group *group)
{
    const struct binding *binding = &affinity->binding;
    group->rank_by_core = affinity->rank_by_core;
    if (affinity->core_order.is_set) {
        group->order = affinity->core_order.order;
        group->level = affinity->core_order.level;
        group->per_object = affinity->core_order.per_object;
    } else if (binding->kind == BIND_LEVEL && binding->level > PIN_LEVEL_MACHINE &&
               binding->level < PIN_LEVEL_CORE) {
        group->order = PIN_ORDER_IN_TURN;
        group->level = binding->level;
    }
}

static void resolve_width(const struct affinity *affinity, struct hints hints,
                          struct segment *segment)
{
    const struct binding *binding = &affinity->binding;
    struct pin_group *group = &segment->group;
    size_t threads = binding->kind == BIND_OMP ? hints.omp_threads : binding->threads;
    if (affinity->width) {
        group->width = affinity->width;
    } else if (binding->kind == BIND_LEVEL) {
        group->fills = binding->level < PIN_LEVEL_CORE;
        group->fill = group->fills ? binding->level : 0;
    } else if (threads) {
        group->width = threads;
        group->unit = affinity->cell_is_core ? PIN_UNIT_CORE : PIN_UNIT_THREAD_AS_CORE;
    } else {
        group->width = hints.omp_threads ?: hints.batch_threads;
        group->width_is_guess = true;
        segment->divides_batch_cpus = binding->kind == BIND_AUTO;
        bool binds_wide = binding->kind == BIND_AUTO || binding->kind == BIND_OMP;
        bool maps_wide = group->order > PIN_ORDER_PACKED && group->level < PIN_LEVEL_CORE;
        segment->width_unasked =
            !group->width && (affinity->expects_wide || binds_wide || maps_wide);
    }
}

static void copy_named(const struct cpulist *list, struct pin_group *group)
{
    group->named = xcalloc(list->count, sizeof *group->named);
    for (; group->nnamed < list->count; group->nnamed++)
        group->named[group->nnamed] = named_copy(&list->items[group->nnamed]);
}

int affinity_resolve(const struct affinity *affinity, struct hints hints, struct job *job,
                     struct segment *segment, struct pin_error *err)
{
    const struct binding *binding = &affinity->binding;
    const struct cpulist *named = named_cpus(affinity);
    struct pin_group *group = &segment->group;
    if (named && !named->count)
        return refuse(err, "--bind-to cpu-list needs the cores; name them with --cpu-list");
    if (affinity->counts_threads ||
        (binding->kind == BIND_LEVEL && binding->level == PIN_LEVEL_THREAD))
        group->unit = PIN_UNIT_THREAD;
    if (!named && affinity->pool.count)
        group->pool = cpulist_union(&affinity->pool);
    if (affinity_is_off(affinity))
        return 0;
    if (affinity->core_order.stride && affinity->core_order.stride != MAX(affinity->width, 1))
        return refuse(err, "-map-by with a count would leave gaps between ranks; give -bind-to the "
                           "same count, or use --cpus-per-rank");
    if (!named && !affinity->pool.count && affinity->listed.count)
        group->pool = cpulist_union(&affinity->listed);
    if (!named && binding->kind != BIND_CPU_NUMBER) {
        resolve_order(affinity, group);
        resolve_width(affinity, hints, segment);
        return 0;
    }
    if (affinity->width > 1 && segment == job->segments)
        strings_add(&job->warnings, "each rank gets the CPUs that were named for it, "
                                    "whatever number of cores was asked for");
    if (named) {
        copy_named(named, group);
        segment->shares_named = !affinity->names_for_segment;
    } else {
        group->order = PIN_ORDER_CPU_NUMBER;
        group->unit = PIN_UNIT_THREAD;
    }
    return 0;
}
