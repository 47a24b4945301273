/* Ranks whose CPUs may overlap: more than the node has cores for, or floating over the free
 * ones. */
#include <stdio.h>
#include <stdlib.h>

#include "libpin/place/strategies.h"

/* The ranks that have to find room in one rule's pool. */
struct need {
    size_t nranks, nunits;
};

static struct need need_in(const struct pin_rules *rules, const struct pin_rule *rule)
{
    struct need need = {0};
    for (size_t i = 0; i < rules->count; i++) {
        const struct pin_rule *other = &rules->items[i];
        if (hwloc_bitmap_isequal(other->pool, rule->pool)) {
            need.nranks += other->nranks;
            need.nunits += other->nranks * MIN(other->width, rule->pool_threads);
        }
    }
    return need;
}

static int warn_or_refuse(const struct pin_rule *rule, struct need need, enum pin_crowding crowding,
                          struct pin_placement *placement, struct pin_error *err)
{
    char wide[64] = "", facts[192];
    if (need.nunits > need.nranks)
        snprintf(wide, sizeof wide, " (%zu %s in all)", need.nunits,
                 rule->by_thread ? "threads" : "cores");
    snprintf(facts, sizeof facts, "%zu rank%s%s, but %s has %zu core%s (%zu hardware thread%s)",
             need.nranks, PIN_PLURAL(need.nranks), wide,
             rule->group->pool.numbers ? "the list of CPUs" : "this node", rule->pool_cores,
             PIN_PLURAL(rule->pool_cores), rule->pool_threads, PIN_PLURAL(rule->pool_threads));
    placement->crowded = true;
    if (crowding == PIN_CROWDING_REFUSE)
        return pin_fail(err, PIN_INVALID, "%s; ask for fewer, or drop --nooversubscribe", facts);
    pin_placement_warn(placement, "%s, so ranks share %s; --oversubscribe silences this", facts,
                       need.nunits > rule->pool_threads ? "hardware threads" : "cores");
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

/* Ranks take their units in rounds over the pool's threads, in hwloc's order. The last round is
 * incomplete, and is spread over the cores. */
struct rounds {
    const struct pin_topo *topo;
    hwloc_bitmap_t cpus;
    size_t nfull;
    size_t *last;             /* by core: its units in the last round */
    size_t round, core, unit; /* the next to go out */
};

static void spread_last_round(struct rounds *rounds, size_t nunits)
{
    const struct pin_topo *topo = rounds->topo;
    for (size_t depth = 0; nunits > 0; depth++) {
        size_t ncores = 0, seen = 0;
        for (size_t c = 0; c < topo->ncores; c++)
            ncores += pin_count_threads(topo, c, rounds->cpus) > depth;
        size_t some = MIN(nunits, ncores);
        for (size_t c = 0; c < topo->ncores && ncores > 0; c++) {
            if (pin_count_threads(topo, c, rounds->cpus) > depth)
                rounds->last[c] += seen++ * some % ncores < some;
        }
        nunits -= some;
    }
}

/* As long as no thread is used twice, the units on a core divide all of its threads. */
static int take_unit(struct rounds *rounds, bool one_thread, hwloc_bitmap_t cpus)
{
    const struct pin_topo *topo = rounds->topo;
    size_t nthreads, nunits;
    for (;;) {
        nthreads = pin_count_threads(topo, rounds->core, rounds->cpus);
        nunits = rounds->round < rounds->nfull ? nthreads : rounds->last[rounds->core];
        if (rounds->unit < nunits)
            break;
        rounds->unit = 0;
        rounds->core = (rounds->core + 1) % topo->ncores;
        rounds->round += rounds->core == 0;
    }
    size_t first = rounds->unit++ * nthreads / nunits;
    size_t end = one_thread || rounds->nfull > 0 ? first + 1 : rounds->unit * nthreads / nunits;
    for (size_t t = topo->cores[rounds->core].first_thread, i = 0; i < end; t++) {
        unsigned cpu = topo->threads[t].cpu;
        if (hwloc_bitmap_isset(rounds->cpus, cpu) && i++ >= first &&
            hwloc_bitmap_set(cpus, cpu) < 0)
            return -1;
    }
    return 0;
}

static int take_domains(struct rounds *rounds, const struct pin_rule *rule,
                        struct pin_domain domains[])
{
    for (size_t r = 0; r < rule->nranks; r++) {
        struct pin_domain *domain = &domains[rule->ranks[r]];
        for (size_t i = 0; i < MIN(rule->width, rule->pool_threads); i++) {
            if (take_unit(rounds, rule->by_thread, domain->cpus) < 0)
                return -1;
        }
        domain->width = MIN(rule->width, (size_t)hwloc_bitmap_weight(domain->cpus));
    }
    const struct pin_group *group = rule->group;
    bool in_turn = group->order != PIN_ORDER_BALANCED && group->order != PIN_ORDER_PACKED &&
                   !group->rank_by_core;
    return pin_rule_renumber(rule, rounds->topo, in_turn, domains);
}

/* Ranks that are bound two to one thread and one to the next go at the pace of the two, and leave a
 * thread idle whenever its ranks are. The kernel does better, so it gets those that nobody asked to
 * have bound. */
static int unbind_defaults(const struct pin_rule *rule, hwloc_const_bitmap_t cpus,
                           struct pin_domain domains[])
{
    const struct pin_group *group = rule->group;
    if (!group->width_is_guess || group->order > PIN_ORDER_PACKED)
        return 0;
    for (size_t r = 0; r < rule->nranks; r++) {
        if (hwloc_bitmap_copy(domains[rule->ranks[r]].cpus, cpus) < 0)
            return -1;
    }
    return 0;
}

/* Places every rule that has this one's pool, keeping off claimed cores if it has others. */
static int spread(const struct pin_topo *topo, const struct pin_rules *rules,
                  const struct pin_rule *rule, struct pin_placement *placement)
{
    struct rounds rounds = {.topo = topo,
                            .cpus = hwloc_bitmap_dup(rule->pool),
                            .last = calloc(topo->ncores, sizeof *rounds.last)};
    int result = rounds.cpus && rounds.last ? 0 : -1;
    bool is_doubled = false;
    bool all_claimed = hwloc_bitmap_isincluded(rule->pool, placement->cpus);
    if (result == 0 && !all_claimed)
        result = pin_set_remove(rounds.cpus, placement->cpus);
    if (result == 0) {
        size_t nunits = need_in(rules, rule).nunits;
        size_t nthreads = (size_t)hwloc_bitmap_weight(rounds.cpus);
        is_doubled = all_claimed || nunits > nthreads;
        placement->doubled |= is_doubled;
        rounds.nfull = nunits / nthreads;
        spread_last_round(&rounds, nunits % nthreads);
    }
    for (size_t i = 0; result == 0 && i < rules->count; i++) {
        if (!hwloc_bitmap_isequal(rules->items[i].pool, rule->pool))
            continue;
        result = take_domains(&rounds, &rules->items[i], placement->domains);
        if (result == 0 && is_doubled)
            result = unbind_defaults(&rules->items[i], rounds.cpus, placement->domains);
    }
    hwloc_bitmap_free(rounds.cpus);
    free(rounds.last);
    return result;
}

/* The first rule whose pool is too small, or NULL. */
static const struct pin_rule *find_overfull(const struct pin_rules *rules)
{
    for (size_t i = 0; i < rules->count; i++) {
        if (pin_rules_cores(rules, rules->items[i].pool) > rules->items[i].pool_cores)
            return &rules->items[i];
    }
    return NULL;
}

static int check_oversubscribed(const struct pin_rules *rules, enum pin_crowding crowding,
                                struct pin_placement *placement, struct pin_error *err)
{
    for (size_t i = 0; crowding != PIN_CROWDING_ALLOW && i < rules->count; i++) {
        if (refuse_too_wide(&rules->items[i], crowding, err) < 0)
            return -1;
    }
    const struct pin_rule *overfull = find_overfull(rules);
    const struct pin_rule *rule = overfull ?: &rules->items[rules->count - 1];
    struct need need = need_in(rules, rule);
    /* Unless the user's list of CPUs is what is too small, the message counts all ranks. */
    if (!overfull || !overfull->group->pool.numbers) {
        need.nunits += placement->nranks - need.nranks;
        need.nranks = placement->nranks;
    }
    return warn_or_refuse(rule, need, crowding, placement, err);
}

int pin_place_oversubscribed(const struct pin_view *view, const struct pin_rules *rules,
                             enum pin_crowding crowding, struct pin_placement *placement,
                             struct pin_error *err)
{
    if (check_oversubscribed(rules, crowding, placement, err) < 0)
        return -1;
    for (size_t i = 0; i < rules->count; i++) {
        const struct pin_rule *rule = &rules->items[i];
        if (!hwloc_bitmap_iszero(placement->domains[rule->ranks[0]].cpus))
            continue; /* it was placed with an earlier rule of the same pool */
        if (spread(view->topo, rules, rule, placement) < 0 ||
            pin_view_widen(view, rule->pool, placement->cpus) < 0)
            return pin_fail_memory(err);
    }
    return 0;
}

static int find_idle(const struct pin_view *view, const struct pin_occupancy *occupancy,
                     hwloc_const_bitmap_t pool, hwloc_bitmap_t idle)
{
    for (size_t c = 0; c < view->topo->ncores; c++) {
        bool held = occupancy->penalties && occupancy->penalties[c].holders > 0;
        if (!held && !pin_view_is_taken(view, c, occupancy->taken) &&
            pin_set_add(idle, view->topo->cores[c].cpus) < 0)
            return -1;
    }
    return pin_set_keep(idle, pool);
}

static int float_rule(const struct pin_view *view, const struct pin_rules *rules,
                      const struct pin_rule *rule, const struct pin_occupancy *occupancy,
                      struct pin_domain domains[])
{
    hwloc_bitmap_t idle = domains[rule->ranks[0]].cpus;
    if (find_idle(view, occupancy, rule->pool, idle) < 0)
        return -1;
    size_t ncores = pin_count_objects(view->topo, PIN_LEVEL_CORE, idle);
    bool enough = ncores >= pin_rules_cores(rules, rule->pool);
    for (size_t r = 0; r < rule->nranks; r++) {
        struct pin_domain *domain = &domains[rule->ranks[r]];
        if (hwloc_bitmap_copy(domain->cpus, enough ? idle : rule->pool) < 0)
            return -1;
        domain->width = enough ? ncores : rule->pool_cores;
    }
    return 0;
}

int pin_place_floating(const struct pin_view *view, const struct pin_rules *rules,
                       const struct pin_occupancy *occupancy, enum pin_crowding crowding,
                       struct pin_placement *placement, struct pin_error *err)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct pin_rule *rule = &rules->items[i];
        size_t nranks = need_in(rules, rule).nranks;
        if (nranks > (rule->by_thread ? rule->pool_threads : rule->pool_cores) &&
            warn_or_refuse(rule, (struct need){nranks, nranks}, crowding, placement, err) < 0)
            return -1;
        placement->doubled = placement->doubled || nranks > rule->pool_threads;
        if (float_rule(view, rules, rule, occupancy, placement->domains) < 0)
            return pin_fail_memory(err);
    }
    return 0;
}
