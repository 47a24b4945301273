/* Giving each rank free cores of its own, in the order that its rule asks for. */
#include <stdlib.h>

#include "libpin/place/pack.h"
#include "libpin/place/strategies.h"

struct visit {
    struct pin_span span;
    unsigned holders;
};

struct assignment {
    const struct pin_view *view;
    const struct pin_rules *rules;
    const struct pin_occupancy *occupancy;
    const struct pin_free_gpus *gpus;
    struct pin_placement *placement;
    struct pin_picker picker;
    struct pin_span *homes; /* by rank: where it has to be */
    struct visit *visits;   /* room for an object a core */
    size_t *widths;         /* by an object's first core */
};

static struct pin_span everywhere(const struct assignment *state)
{
    return (struct pin_span){0, state->view->topo->ncores};
}

static int least_held_first(const void *left, const void *right)
{
    const struct visit *a = left, *b = right;
    return PIN_COMPARE(a->holders, b->holders) ?: PIN_COMPARE(a->span.first, b->span.first);
}

static size_t list_objects(struct assignment *state, enum pin_level level)
{
    const struct pin_topo *topo = state->view->topo;
    size_t count = 0;
    for (size_t c = 0; c < topo->ncores; c = topo->cores[c].span[level].end) {
        struct pin_span span = topo->cores[c].span[level];
        state->visits[count++] = (struct visit){span, pin_picker_holders(&state->picker, span)};
    }
    qsort(state->visits, count, sizeof *state->visits, least_held_first);
    return count;
}

/* Goes round the objects until none has room, and returns how many ranks that placed. The first
 * round passes over objects that could take only some of their ranks. */
static size_t assign_to_objects(struct assignment *state, const struct pin_rule *rule,
                                size_t per_visit)
{
    size_t nobjects = list_objects(state, rule->group->level), done = 0;
    for (bool first = true; nobjects > 0 && done < rule->nranks; first = false) {
        size_t kept = 0;
        for (size_t o = 0; o < nobjects && done < rule->nranks; o++) {
            struct pin_span span = state->visits[o].span;
            size_t fit = pin_picker_room(&state->picker, span) / rule->width;
            size_t count = MIN(per_visit, rule->nranks - done);
            if (fit > 0)
                state->visits[kept++] = state->visits[o];
            for (size_t i = 0; i < MIN(count, fit) && (fit >= count || !first); i++)
                pin_pick(&state->picker, rule->ranks[done++], rule->width, span);
        }
        nobjects = kept;
    }
    return done;
}

/* Cores that others hold are used only once the rest are gone. */
static bool assign_by_number(struct assignment *state, const struct pin_rule *rule)
{
    const struct pin_topo *topo = state->view->topo;
    size_t done = 0, wanted = rule->nranks * rule->width;
    while (done < wanted) {
        unsigned least = pin_picker_holders(&state->picker, everywhere(state));
        PIN_FOREACH (cpu, rule->pool) {
            struct pin_span core = topo->cores[pin_topo_core_of(topo, cpu)].span[PIN_LEVEL_CORE];
            if (done < wanted && pin_picker_holders(&state->picker, core) == least)
                done += pin_pick_cpu(&state->picker, rule->ranks[done / rule->width], cpu);
        }
    }
    return true;
}

static bool visits_objects(const struct pin_group *group)
{
    return (group->order == PIN_ORDER_IN_TURN || group->order == PIN_ORDER_PER_OBJECT) &&
           group->level != PIN_LEVEL_THREAD;
}

/* Whether "so many in each object" is only broken because others hold cores, and so worth waiting
 * for: an empty node would take the ranks in one round, and this one does not. */
static bool must_wait_for_objects(const struct assignment *state, const struct pin_rule *rule)
{
    const struct pin_topo *topo = state->view->topo;
    size_t each = MAX(rule->group->per_object, 1), now = 0, if_empty = 0;
    for (size_t c = 0; c < topo->ncores; c = topo->cores[c].span[rule->group->level].end) {
        struct pin_span span = topo->cores[c].span[rule->group->level];
        size_t units = 0;
        for (size_t core = span.first; core < span.end; core++) {
            size_t nthreads = pin_count_threads(topo, core, rule->pool);
            units += rule->by_thread ? nthreads : nthreads > 0;
        }
        now += MIN(each, pin_picker_room(&state->picker, span) / rule->width);
        if_empty += MIN(each, units / rule->width);
    }
    return now < rule->nranks && rule->nranks <= if_empty;
}

static bool assign_rule(struct assignment *state, const struct pin_rule *rule)
{
    const struct pin_group *group = rule->group;
    pin_picker_begin(&state->picker, rule);
    if (pin_picker_room(&state->picker, everywhere(state)) / rule->width < rule->nranks)
        return false;
    if (group->order == PIN_ORDER_CPU_NUMBER)
        return assign_by_number(state, rule);
    if (visits_objects(group) && group->order == PIN_ORDER_PER_OBJECT && state->rules->count == 1 &&
        must_wait_for_objects(state, rule))
        return false;
    size_t done = 0;
    if (visits_objects(group))
        done = assign_to_objects(state, rule,
                                 group->order == PIN_ORDER_IN_TURN ? 1 : MAX(group->per_object, 1));
    for (; done < rule->nranks; done++) {
        size_t rank = rule->ranks[done];
        if (!pin_pick(&state->picker, rank, rule->width, state->homes[rank]))
            return false;
    }
    return true;
}

static int compare_ranks(const void *left, const void *right)
{
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    return PIN_COMPARE(a, b);
}

/* Widens the ranks, which have one unit each, to equal parts of the objects that they are in. */
static void fill_objects(struct assignment *state, const struct pin_rule *rule)
{
    const struct pin_topo *topo = state->view->topo;
    enum pin_level level = rule->group->fill;
    for (size_t c = 0; c < topo->ncores; c++)
        state->widths[c] = 0;
    for (size_t t = 0; t < topo->nthreads; t++) {
        size_t rank = (size_t)state->picker.owners[t], core = topo->threads[t].core;
        if (!bsearch(&rank, rule->ranks, rule->nranks, sizeof rank, compare_ranks))
            continue;
        state->homes[rank] = topo->cores[core].span[level];
        state->widths[state->homes[rank].first]++;
        pin_unpick(&state->picker, rank, core);
    }
    state->picker.gpus = *state->gpus;
    pin_picker_begin(&state->picker, rule);
    for (size_t c = 0; c < topo->ncores; c++) {
        if (state->widths[c] > 0)
            state->widths[c] =
                pin_picker_room(&state->picker, topo->cores[c].span[level]) / state->widths[c];
    }
    for (size_t i = 0; i < rule->nranks; i++) {
        struct pin_span home = state->homes[rule->ranks[i]];
        pin_pick(&state->picker, rule->ranks[i], state->widths[home.first], home);
    }
}

static int reset(struct assignment *state)
{
    pin_picker_clear(&state->picker);
    for (size_t r = 0; r < state->placement->nranks; r++)
        state->homes[r] = everywhere(state);
    return pin_picker_init(&state->picker, state->view, state->occupancy, state->placement->cpus,
                           state->gpus);
}

static bool assign_rules(struct assignment *state)
{
    for (size_t i = 0; i < state->rules->count; i++) {
        if (!assign_rule(state, &state->rules->items[i]))
            return false;
    }
    return true;
}

/* If only one width exceeds a core, placing the widest ranks first was already the best. */
static bool packing_may_help(const struct assignment *state)
{
    const struct pin_penalty *penalties = state->occupancy->penalties;
    for (size_t c = 0; penalties && c < state->view->topo->ncores; c++) {
        if (penalties[c].holders > 0)
            return false;
    }
    const struct pin_rule *widest = state->rules->items;
    bool widths_differ = false;
    for (const struct pin_rule *rule = widest; rule < widest + state->rules->count; rule++) {
        if (!hwloc_bitmap_isequal(rule->pool, widest->pool))
            return false;
        if (rule->width == 1)
            continue;
        if (rule->by_thread || visits_objects(rule->group))
            return false;
        widths_differ |= rule->width != widest->width;
    }
    return widths_differ;
}

static int assign_packed(struct assignment *state, unsigned to_beat)
{
    int found = 0;
    for (unsigned straddle = 0; found == 0; straddle++) {
        if (reset(state) < 0)
            return -1;
        if (straddle == to_beat)
            break;
        pin_picker_begin(&state->picker, &state->rules->items[0]);
        found = pin_pack(&state->picker, state->rules, straddle, state->homes);
    }
    return found < 0 ? -1 : assign_rules(state);
}

static int write_domains(const struct assignment *state)
{
    const struct pin_topo *topo = state->view->topo;
    struct pin_domain *domains = state->placement->domains;
    for (size_t t = 0; t < topo->nthreads; t++) {
        int rank = state->picker.owners[t];
        if (rank != PIN_NOBODY && hwloc_bitmap_set(domains[rank].cpus, topo->threads[t].cpu) < 0)
            return -1;
    }
    for (size_t i = 0; i < state->rules->count; i++) {
        const struct pin_rule *rule = &state->rules->items[i];
        for (size_t r = 0; r < rule->nranks; r++) {
            struct pin_domain *domain = &domains[rule->ranks[r]];
            enum pin_level unit = rule->by_thread ? PIN_LEVEL_THREAD : PIN_LEVEL_CORE;
            domain->width = rule->fills ? pin_count_objects(topo, unit, domain->cpus) : rule->width;
        }
        if ((rule->group->order == PIN_ORDER_BALANCED || rule->group->rank_by_core) &&
            pin_rule_renumber(rule, topo, false, domains) < 0)
            return -1;
    }
    return 1;
}

static int assign_all(struct assignment *state)
{
    if (reset(state) < 0)
        return -1;
    int fits = assign_rules(state);
    if (fits && state->picker.straddle > 0 && packing_may_help(state))
        fits = assign_packed(state, state->picker.straddle);
    if (fits <= 0)
        return fits;
    for (size_t i = 0; i < state->rules->count; i++) {
        if (state->rules->items[i].fills)
            fill_objects(state, &state->rules->items[i]);
    }
    return write_domains(state);
}

int pin_place_free(const struct pin_view *view, const struct pin_rules *rules,
                   const struct pin_occupancy *occupancy, const struct pin_free_gpus *gpus,
                   struct pin_placement *placement)
{
    struct assignment state = {
        .view = view,
        .rules = rules,
        .occupancy = occupancy,
        .gpus = gpus,
        .placement = placement,
        .homes = calloc(placement->nranks + 1, sizeof *state.homes),
        .visits = calloc(view->topo->ncores, sizeof *state.visits),
        .widths = calloc(view->topo->ncores, sizeof *state.widths),
    };
    int result = state.homes && state.visits && state.widths ? assign_all(&state) : -1;
    pin_picker_clear(&state.picker);
    free(state.homes);
    free(state.visits);
    free(state.widths);
    return result;
}
