#include "launcher/cli/wishes.h"

#include "launcher/cli/value.h"

void wishes_clear(struct wishes *wishes)
{
    cpulist_clear(&wishes->bound);
    cpulist_clear(&wishes->listed);
    cpulist_clear(&wishes->pool);
    *wishes = (struct wishes){0};
}

void wishes_bind(struct wishes *wishes, struct binding binding, bool typed)
{
    wishes->binding = binding;
    if (wishes->width_owner == OWNER_BINDING)
        wishes->width = 0;
    if (typed) {
        wishes->off_by_variable = false;
        wishes->off_by_option = binding.kind == BIND_NONE;
    } else if (binding.kind == BIND_NONE) {
        wishes->off_by_variable = true;
    }
}

/* The list that gives each rank its CPUs, or NULL. */
static const struct cpulist *named_cpus(const struct wishes *wishes)
{
    if (wishes->pool_ordered || wishes->binding.kind == BIND_POOL_ORDER)
        return &wishes->pool;
    if (wishes->binding.kind == BIND_NAMED)
        return &wishes->bound;
    bool outranked =
        wishes->binding.is_domain || wishes->binding.kind == BIND_CPU_NUMBER || wishes->pool.count;
    return wishes->listed.count && !outranked ? &wishes->listed : NULL;
}

static void resolve_order(const struct wishes *wishes, struct pin_group *group)
{
    const struct binding *binding = &wishes->binding;
    group->rank_by_core = wishes->rank_by_core;
    if (wishes->layout.said) {
        group->order = wishes->layout.order;
        group->level = wishes->layout.level;
        group->per_object = wishes->layout.per_object;
    } else if (binding->kind == BIND_LEVEL && binding->level > PIN_LEVEL_MACHINE &&
               binding->level < PIN_LEVEL_CORE) {
        group->order = PIN_ORDER_IN_TURN;
        group->level = binding->level;
    }
}

static void resolve_width(const struct wishes *wishes, struct hints hints, struct segment *segment)
{
    const struct binding *binding = &wishes->binding;
    struct pin_group *group = &segment->group;
    size_t threads = binding->kind == BIND_OMP ? hints.omp_threads : binding->threads;
    if (wishes->width) {
        group->width = wishes->width;
    } else if (binding->kind == BIND_LEVEL) {
        group->fills = binding->level < PIN_LEVEL_CORE;
        group->fill = group->fills ? binding->level : 0;
    } else if (threads) {
        group->width = threads;
        group->unit = wishes->cell_is_core ? PIN_UNIT_CORE : PIN_UNIT_THREAD_AS_CORE;
    } else {
        group->width = hints.omp_threads ?: hints.batch_threads;
        group->width_is_guess = group->width > 0;
        segment->divides_batch_cpus = binding->kind == BIND_AUTO;
        segment->width_unasked =
            !group->width &&
            (wishes->expects_wide || binding->kind == BIND_AUTO || binding->kind == BIND_OMP ||
             (group->order > PIN_ORDER_PACKED && group->level < PIN_LEVEL_CORE));
    }
}

static void take_named(const struct cpulist *list, struct pin_group *group)
{
    group->named = xcalloc(list->count, sizeof *group->named);
    for (; group->nnamed < list->count; group->nnamed++)
        group->named[group->nnamed] = named_copy(&list->items[group->nnamed]);
}

int wishes_resolve(const struct wishes *wishes, struct hints hints, struct job *job,
                   struct segment *segment, struct pin_error *err)
{
    const struct binding *binding = &wishes->binding;
    const struct cpulist *named = named_cpus(wishes);
    struct pin_group *group = &segment->group;
    if (named && !named->count)
        return refuse(err, "--bind-to cpu-list needs the cores; name them with --cpu-list");
    if (wishes->counts_threads ||
        (binding->kind == BIND_LEVEL && binding->level == PIN_LEVEL_THREAD))
        group->unit = PIN_UNIT_THREAD;
    if (!named && wishes->pool.count)
        group->pool = cpulist_union(&wishes->pool);
    if (wishes_float(wishes))
        return 0;
    if (wishes->layout.stride && wishes->layout.stride != MAX(wishes->width, 1))
        return refuse(err, "-map-by with a count would leave gaps between ranks; give -bind-to the "
                           "same count, or use --cpus-per-rank");
    if (!named && !wishes->pool.count && wishes->listed.count)
        group->pool = cpulist_union(&wishes->listed);
    if (!named && binding->kind != BIND_CPU_NUMBER) {
        resolve_order(wishes, group);
        resolve_width(wishes, hints, segment);
        return 0;
    }
    if (wishes->width > 1 && segment == job->segments)
        strings_add(&job->warnings, "each rank gets the CPUs that were named for it, "
                                    "whatever number of cores was asked for");
    if (named) {
        take_named(named, group);
        segment->shares_named = !wishes->names_are_own;
    } else {
        group->order = PIN_ORDER_CPU_NUMBER;
        group->unit = PIN_UNIT_THREAD;
    }
    return 0;
}
