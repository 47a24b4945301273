#include "libpin/place/crowd.h"

#include <stdio.h>
#include <stdlib.h>

/* The ranks that have to find room in one rule's pool. */
struct crowd {
    size_t nranks, nunits;
};

static struct crowd crowd_in(const struct pin_rules *rules, const struct pin_rule *rule)
{
    struct crowd crowd = {0};
    for (size_t i = 0; i < rules->count; i++) {
        const struct pin_rule *other = &rules->items[i];
        if (hwloc_bitmap_isequal(other->pool, rule->pool)) {
            crowd.nranks += other->nranks;
            crowd.nunits += other->nranks * MIN(other->width, rule->pool_threads);
        }
    }
    return crowd;
}

static int complain(const struct pin_rule *rule, struct crowd crowd, enum pin_crowding crowding,
                    struct pin_placement *placement, struct pin_error *err)
{
    char wide[64] = "", facts[192];
    if (crowd.nunits > crowd.nranks)
        snprintf(wide, sizeof wide, " (%zu %s in all)", crowd.nunits,
                 rule->by_thread ? "threads" : "cores");
    snprintf(facts, sizeof facts, "%zu rank%s%s, but %s has %zu core%s (%zu hardware thread%s)",
             crowd.nranks, PIN_PLURAL(crowd.nranks), wide,
             rule->group->pool.numbers ? "the list of CPUs" : "this node", rule->pool_cores,
             PIN_PLURAL(rule->pool_cores), rule->pool_threads, PIN_PLURAL(rule->pool_threads));
    placement->crowded = true;
    if (crowding == PIN_CROWDING_REFUSE)
        return pin_fail(err, PIN_INVALID, "%s; ask for fewer, or drop --nooversubscribe", facts);
    pin_placement_warn(placement, "%s, so ranks share %s; --oversubscribe silences this", facts,
                       crowd.nunits > rule->pool_threads ? "hardware threads" : "cores");
    return 0;
}

static int refuse_too_wide(const struct pin_rule *rule, enum pin_crowding crowding,
                           struct pin_error *err)
{
    size_t most = rule->by_thread ? rule->pool_threads : rule->pool_cores;
    if (rule->width <= most)
        return 0;
    return pin_fail(err, PIN_INVALID,
                    "a rank needs %zu %s, but %s has %zu (CPUs %s); ask for fewer%s", rule->width,
                    rule->by_thread ? "hardware threads" : "cores",
                    rule->group->pool.numbers ? "the list of CPUs" : "this node", most,
                    pin_set_text(rule->pool).text,
                    crowding == PIN_CROWDING_REFUSE ? "" : ", or add --oversubscribe");
}

/* Ranks take their units from laps of the pool's threads, in hwloc's order. The last lap is a
 * part of one, spread over the cores. */
struct laps {
    const struct pin_topo *topo;
    hwloc_bitmap_t cpus;
    size_t nfull;
    size_t *last;           /* by core: its units in the last lap */
    size_t lap, core, unit; /* the next to go out */
};

static void spread_last_lap(struct laps *laps, size_t nunits)
{
    const struct pin_topo *topo = laps->topo;
    for (size_t depth = 0; nunits > 0; depth++) {
        size_t ncores = 0, seen = 0;
        for (size_t c = 0; c < topo->ncores; c++)
            ncores += pin_count_threads(topo, c, laps->cpus) > depth;
        size_t some = MIN(nunits, ncores);
        for (size_t c = 0; c < topo->ncores && ncores > 0; c++) {
            if (pin_count_threads(topo, c, laps->cpus) > depth)
                laps->last[c] += seen++ * some % ncores < some;
        }
        nunits -= some;
    }
}

/* While nobody doubles up, the units on a core divide all of its threads. */
static int take_unit(struct laps *laps, bool one_thread, hwloc_bitmap_t cpus)
{
    const struct pin_topo *topo = laps->topo;
    size_t nthreads, nunits;
    for (;;
         laps->unit = 0, laps->core = (laps->core + 1) % topo->ncores, laps->lap += !laps->core) {
        nthreads = pin_count_threads(topo, laps->core, laps->cpus);
        nunits = laps->lap < laps->nfull ? nthreads : laps->last[laps->core];
        if (laps->unit < nunits)
            break;
    }
    size_t first = laps->unit++ * nthreads / nunits;
    size_t end = one_thread || laps->nfull > 0 ? first + 1 : laps->unit * nthreads / nunits;
    for (size_t t = topo->cores[laps->core].first_thread, i = 0; i < end; t++) {
        unsigned cpu = topo->threads[t].cpu;
        if (hwloc_bitmap_isset(laps->cpus, cpu) && i++ >= first && hwloc_bitmap_set(cpus, cpu) < 0)
            return -1;
    }
    return 0;
}

static int take_domains(struct laps *laps, const struct pin_rule *rule, struct pin_domain domains[])
{
    for (size_t r = 0; r < rule->nranks; r++) {
        struct pin_domain *domain = &domains[rule->ranks[r]];
        for (size_t i = 0; i < MIN(rule->width, rule->pool_threads); i++) {
            if (take_unit(laps, rule->by_thread, domain->cpus) < 0)
                return -1;
        }
        domain->width = MIN(rule->width, (size_t)hwloc_bitmap_weight(domain->cpus));
    }
    const struct pin_group *group = rule->group;
    bool in_turn = group->order != PIN_ORDER_BALANCED && group->order != PIN_ORDER_PACKED &&
                   !group->rank_by_core;
    return pin_rule_renumber(rule, laps->topo, in_turn, domains);
}

/* Places every rule that has this one's pool, keeping off claimed cores if it has others. */
static int spread(const struct pin_topo *topo, const struct pin_rules *rules,
                  const struct pin_rule *rule, struct pin_placement *placement)
{
    struct laps laps = {.topo = topo,
                        .cpus = hwloc_bitmap_dup(rule->pool),
                        .last = calloc(topo->ncores, sizeof *laps.last)};
    int result = laps.cpus && laps.last ? 0 : -1;
    bool all_claimed = hwloc_bitmap_isincluded(rule->pool, placement->cpus);
    if (result == 0 && !all_claimed)
        result = pin_set_remove(laps.cpus, placement->cpus);
    if (result == 0) {
        size_t nunits = crowd_in(rules, rule).nunits;
        size_t nthreads = (size_t)hwloc_bitmap_weight(laps.cpus);
        placement->doubled = placement->doubled || all_claimed || nunits > nthreads;
        laps.nfull = nunits / nthreads;
        spread_last_lap(&laps, nunits % nthreads);
    }
    for (size_t i = 0; result == 0 && i < rules->count; i++) {
        if (hwloc_bitmap_isequal(rules->items[i].pool, rule->pool))
            result = take_domains(&laps, &rules->items[i], placement->domains);
    }
    hwloc_bitmap_free(laps.cpus);
    free(laps.last);
    return result;
}

int pin_place_crowd(const struct pin_node *node, const struct pin_rules *rules,
                    enum pin_crowding crowding, struct pin_placement *placement,
                    struct pin_error *err)
{
    const struct pin_rule *end = rules->items + rules->count, *fullest = NULL;
    for (const struct pin_rule *rule = rules->items; rule < end; rule++) {
        if (crowding != PIN_CROWDING_ALLOW && refuse_too_wide(rule, crowding, err) < 0)
            return -1;
        if (!fullest && pin_rules_cores(rules, rule->pool) > rule->pool_cores)
            fullest = rule;
    }
    /* Ranks outside a pool that is too small may have been named, or have pools of their own. */
    struct crowd crowd = crowd_in(rules, fullest ? fullest : end - 1);
    if (!fullest || !fullest->group->pool.numbers) {
        size_t others = placement->nranks - crowd.nranks;
        crowd = (struct crowd){crowd.nranks + others, crowd.nunits + others};
    }
    if (complain(fullest ? fullest : end - 1, crowd, crowding, placement, err) < 0)
        return -1;
    for (const struct pin_rule *rule = rules->items; rule < end; rule++) {
        if (!hwloc_bitmap_iszero(placement->domains[rule->ranks[0]].cpus))
            continue;
        if (spread(node->topo, rules, rule, placement) < 0 ||
            pin_node_widen(node, rule->pool, placement->cpus) < 0)
            return pin_fail_memory(err);
    }
    return 0;
}

static int find_idle(const struct pin_node *node, const struct pin_occupancy *occupancy,
                     hwloc_const_bitmap_t pool, hwloc_bitmap_t idle)
{
    for (size_t c = 0; c < node->topo->ncores; c++) {
        bool held = occupancy->penalties && occupancy->penalties[c].holders > 0;
        if (!held && !pin_node_is_taken(node, c, occupancy->taken) &&
            pin_set_add(idle, node->topo->cores[c].cpus) < 0)
            return -1;
    }
    return pin_set_keep(idle, pool);
}

static int float_rule(const struct pin_node *node, const struct pin_rules *rules,
                      const struct pin_rule *rule, const struct pin_occupancy *occupancy,
                      struct pin_domain domains[])
{
    hwloc_bitmap_t idle = domains[rule->ranks[0]].cpus;
    if (find_idle(node, occupancy, rule->pool, idle) < 0)
        return -1;
    size_t ncores = pin_count_objects(node->topo, PIN_LEVEL_CORE, idle);
    bool enough = ncores >= pin_rules_cores(rules, rule->pool);
    for (size_t r = 0; r < rule->nranks; r++) {
        struct pin_domain *domain = &domains[rule->ranks[r]];
        if (hwloc_bitmap_copy(domain->cpus, enough ? idle : rule->pool) < 0)
            return -1;
        domain->width = enough ? ncores : rule->pool_cores;
    }
    return 0;
}

int pin_place_floating(const struct pin_node *node, const struct pin_rules *rules,
                       const struct pin_occupancy *occupancy, enum pin_crowding crowding,
                       struct pin_placement *placement, struct pin_error *err)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct pin_rule *rule = &rules->items[i];
        size_t nranks = crowd_in(rules, rule).nranks;
        if (nranks > (rule->by_thread ? rule->pool_threads : rule->pool_cores) &&
            complain(rule, (struct crowd){nranks, nranks}, crowding, placement, err) < 0)
            return -1;
        placement->doubled = placement->doubled || nranks > rule->pool_threads;
        if (float_rule(node, rules, rule, occupancy, placement->domains) < 0)
            return pin_fail_memory(err);
    }
    return 0;
}
