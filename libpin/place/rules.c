#include "libpin/place/rules.h"

#include <stdlib.h>

static int find_pool(struct pin_rule *rule, const struct pin_view *view, struct pin_error *err)
{
    const struct pin_group *group = rule->group;
    rule->pool = group->pool.numbers ? hwloc_bitmap_alloc() : hwloc_bitmap_dup(view->usable);
    if (!rule->pool)
        return pin_fail_memory(err);
    if (group->pool.numbers &&
        pin_view_resolve(view, &group->pool, group->unit, rule->pool, err) < 0)
        return -1;
    if (!hwloc_bitmap_intersects(rule->pool, view->usable))
        return pin_fail(err, PIN_INVALID, "CPUs %s are all excluded; this node has %s left",
                        pin_set_text(rule->pool).text, pin_set_text(view->usable).text);
    if (pin_set_keep(rule->pool, view->usable) < 0)
        return pin_fail_memory(err);
    for (size_t c = 0; c < view->topo->ncores; c++) {
        size_t nthreads = pin_count_threads(view->topo, c, rule->pool);
        rule->pool_cores += nthreads > 0;
        rule->pool_threads += nthreads;
        rule->threads_a_core = MAX(rule->threads_a_core, nthreads);
    }
    return 0;
}

static struct pin_rule *rule_for(struct pin_rules *rules, const struct pin_view *view,
                                 const struct pin_group *group, size_t width, struct pin_error *err)
{
    for (size_t i = 0; i < rules->count; i++) {
        if (pin_groups_alike(rules->items[i].group, group))
            return &rules->items[i];
    }
    if (rules->count == PIN_MAX_RULES) {
        pin_fail(err, PIN_INVALID,
                 "one host's ranks can be placed in at most %d different ways; name their CPUs",
                 PIN_MAX_RULES);
        return NULL;
    }
    struct pin_rule *rule = &rules->items[rules->count++];
    *rule = (struct pin_rule){
        .group = group,
        .by_thread = group->unit == PIN_UNIT_THREAD || group->order == PIN_ORDER_CPU_NUMBER,
        .width = width,
        .fills = group->fills && group->width == 0 && group->fill != PIN_LEVEL_THREAD &&
                 group->order != PIN_ORDER_CPU_NUMBER,
    };
    if (find_pool(rule, view, err) < 0)
        return NULL;
    if (group->unit == PIN_UNIT_THREAD_AS_CORE && !rule->by_thread)
        rule->width = howmany(rule->width, MAX(rule->threads_a_core, 1));
    return rule;
}

static int add_ranks(struct pin_rule *rule, size_t first, size_t count, struct pin_error *err)
{
    size_t *ranks = reallocarray(rule->ranks, rule->nranks + count, sizeof *ranks);
    if (!ranks)
        return pin_fail_memory(err);
    rule->ranks = ranks;
    for (size_t i = 0; i < count; i++)
        ranks[rule->nranks++] = first + i;
    return 0;
}

/* Rules by thread come last, because they can also use a core that is partly taken. */
static int hardest_first(const void *left, const void *right)
{
    const struct pin_rule *a = left, *b = right;
    int order = PIN_COMPARE(a->pool_cores, b->pool_cores);
    order = order ?: PIN_COMPARE(a->by_thread, b->by_thread);
    order = order ?: PIN_COMPARE(b->width, a->width);
    order = order ?: PIN_COMPARE(b->group->gpus, a->group->gpus);
    return order ?: PIN_COMPARE(a->group, b->group);
}

static int find_contested(const struct pin_rules *rules, struct pin_rule *rule)
{
    rule->contested = hwloc_bitmap_alloc();
    int result = rule->contested ? 0 : -1;
    for (size_t i = 0; result == 0 && i < rules->count; i++) {
        const struct pin_rule *other = &rules->items[i];
        if (other->pool_cores >= rule->pool_cores &&
            !hwloc_bitmap_isincluded(rule->pool, other->pool))
            result = pin_set_add(rule->contested, other->pool);
    }
    return result;
}

int pin_rules_init(struct pin_rules *rules, const struct pin_view *view,
                   const struct pin_request *request, bool with_named, struct pin_error *err)
{
    *rules = (struct pin_rules){
        .items = calloc(MIN(request->ngroups, PIN_MAX_RULES) + 1, sizeof *rules->items)};
    if (!rules->items)
        return pin_fail_memory(err);
    for (size_t g = 0, rank = 0; g < request->ngroups; rank += request->groups[g++].nranks) {
        const struct pin_group *group = &request->groups[g];
        if (group->nranks == 0 || (group->nnamed > 0 && !with_named))
            continue;
        struct pin_rule *rule =
            rule_for(rules, view, group, pin_request_width(request, group), err);
        if (!rule || add_ranks(rule, rank, group->nranks, err) < 0)
            return -1;
    }
    qsort(rules->items, rules->count, sizeof *rules->items, hardest_first);
    for (size_t i = 0; i < rules->count; i++) {
        if (find_contested(rules, &rules->items[i]) < 0)
            return pin_fail_memory(err);
    }
    return 0;
}

void pin_rules_clear(struct pin_rules *rules)
{
    for (size_t i = 0; i < rules->count; i++) {
        free(rules->items[i].ranks);
        hwloc_bitmap_free(rules->items[i].pool);
        hwloc_bitmap_free(rules->items[i].contested);
    }
    free(rules->items);
    *rules = (struct pin_rules){0};
}

/* What the rules within a pool need if no guessed width exceeds `cap`. */
static size_t cores_needed(const struct pin_rules *rules, hwloc_const_bitmap_t pool, size_t cap)
{
    size_t cores = 0, threads = 0, threads_a_core = 1;
    for (size_t i = 0; i < rules->count; i++) {
        const struct pin_rule *rule = &rules->items[i];
        if (!hwloc_bitmap_isincluded(rule->pool, pool))
            continue;
        size_t width = rule->group->width_is_guess ? MIN(rule->width, cap) : rule->width;
        *(rule->by_thread ? &threads : &cores) += rule->nranks * width;
        if (rule->by_thread)
            threads_a_core = MAX(threads_a_core, rule->threads_a_core);
    }
    return cores + howmany(threads, threads_a_core);
}

size_t pin_rules_cores(const struct pin_rules *rules, hwloc_const_bitmap_t pool)
{
    return cores_needed(rules, pool, SIZE_MAX);
}

static size_t widest_fit(const struct pin_rules *rules, const struct pin_rule *rule, size_t ncores)
{
    size_t low = 1, high = MIN(rule->width, rule->pool_threads);
    while (low < high) {
        size_t cap = (low + high + 1) / 2;
        if (cores_needed(rules, rule->pool, cap) <= ncores)
            low = cap;
        else
            high = cap - 1;
    }
    return low;
}

static size_t threads_asked(const struct pin_rules *rules, hwloc_const_bitmap_t pool)
{
    size_t nthreads = 0;
    for (size_t i = 0; i < rules->count; i++) {
        if (hwloc_bitmap_isincluded(rules->items[i].pool, pool))
            nthreads += rules->items[i].nranks * MAX(rules->items[i].group->width, 1);
    }
    return nthreads;
}

void pin_rules_shrink(struct pin_rules *rules, const struct pin_topo *topo,
                      hwloc_const_bitmap_t named, struct pin_placement *placement)
{
    for (size_t i = 0; i < rules->count; i++) {
        struct pin_rule *rule = &rules->items[i];
        if (!rule->group->width_is_guess || rule->width == 1)
            continue;
        size_t ncores = 0;
        for (size_t c = 0; c < topo->ncores; c++)
            ncores += pin_count_threads(topo, c, rule->pool) && !pin_count_threads(topo, c, named);
        rule->width = widest_fit(rules, rule, ncores);
        size_t nthreads = threads_asked(rules, rule->pool);
        if (nthreads > rule->pool_threads)
            pin_placement_warn(placement,
                               "the ranks would run %zu threads on this node's %zu core%s (%zu "
                               "hardware thread%s); lower OMP_NUM_THREADS or the number of ranks",
                               nthreads, rule->pool_cores, PIN_PLURAL(rule->pool_cores),
                               rule->pool_threads, PIN_PLURAL(rule->pool_threads));
    }
    qsort(rules->items, rules->count, sizeof *rules->items, hardest_first);
}

struct numbered {
    size_t round, thread;
    struct pin_domain domain;
};

static int compare_numbered(const void *left, const void *right)
{
    const struct numbered *a = left, *b = right;
    return PIN_COMPARE(a->round, b->round) ?: PIN_COMPARE(a->thread, b->thread);
}

static size_t first_thread(const struct pin_topo *topo, hwloc_const_bitmap_t cpus)
{
    size_t first = SIZE_MAX;
    PIN_FOREACH (cpu, cpus)
        first = MIN(first, (size_t)pin_topo_thread_of(topo, cpu));
    return first;
}

/* Marks each of the domains, which are in hwloc's order, with the round of visits to the objects
 * that reaches it. */
static void count_rounds(const struct pin_group *group, const struct pin_topo *topo,
                         struct numbered list[], size_t count)
{
    size_t per_visit = group->order == PIN_ORDER_PER_OBJECT ? MAX(group->per_object, 1) : 1;
    size_t previous = SIZE_MAX, seen = 0;
    for (size_t i = 0; i < count; i++) {
        struct pin_thread thread = topo->threads[list[i].thread];
        size_t object = topo->cores[thread.core].span[group->level].first;
        if (group->order == PIN_ORDER_CPU_NUMBER)
            object = list[i].thread = thread.cpu;
        seen = object == previous ? seen + 1 : 0;
        previous = object;
        list[i].round = seen / per_visit;
    }
}

int pin_rule_renumber(const struct pin_rule *rule, const struct pin_topo *topo, bool in_turn,
                      struct pin_domain domains[])
{
    struct numbered *list = calloc(rule->nranks, sizeof *list);
    if (!list)
        return -1;
    for (size_t i = 0; i < rule->nranks; i++) {
        list[i].domain = domains[rule->ranks[i]];
        list[i].thread = first_thread(topo, list[i].domain.cpus);
    }
    qsort(list, rule->nranks, sizeof *list, compare_numbered);
    if (in_turn) {
        count_rounds(rule->group, topo, list, rule->nranks);
        qsort(list, rule->nranks, sizeof *list, compare_numbered);
    }
    for (size_t i = 0; i < rule->nranks; i++)
        domains[rule->ranks[i]] = list[i].domain;
    free(list);
    return 0;
}
