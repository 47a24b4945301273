/* Every L3 cache, NUMA node and package, and the machine, is a region that lists its cores best
 * first. Each region's first cores are one choice for a rank, and the cheapest choice wins. */
#include "libpin/place/pick.h"

#include <limits.h>
#include <stdlib.h>

/* In the order in which balance matters, and then the region that has every core. */
static const enum pin_level levels[PIN_BOUNDARIES + 1] = {PIN_LEVEL_NUMA, PIN_LEVEL_PACKAGE,
                                                          PIN_LEVEL_L3, PIN_LEVEL_MACHINE};

/* The terms of a choice's cost, the most important first. */
enum term {
    CONTESTED,
    HOLDERS,
    STRADDLE,
    GPU_DISTANCE,
    SLOWNESS,
    NOISE,
    LOAD, /* the job's own, for each boundary */
    TIEBREAK = LOAD + PIN_BOUNDARIES,
    NEIGHBOURS, /* others' cores in the NUMA node */
    POSITION,
    TERMS
};

struct pin_candidate {
    bool closed;   /* it is out, or went whole to one of the job's ranks */
    size_t ngiven; /* threads */
    size_t room;   /* in the rule's units */
    struct pin_penalty penalty;
    bool contested;
    size_t gpu_distance;

    /* An object's figures are kept at its first core. */
    size_t neighbours;
    size_t load[PIN_BOUNDARIES];
    size_t object_room[PIN_BOUNDARIES];
    struct pin_region *region;
};

struct pin_region {
    struct pin_span span;
    unsigned straddle;
    size_t *cores;
    size_t count;
};

static struct pin_candidate *object_of(const struct pin_picker *picker, size_t core, size_t level)
{
    return &picker->candidates[picker->topo->cores[core].span[levels[level]].first];
}

unsigned pin_straddle(const struct pin_topo *topo, struct pin_span span)
{
    unsigned count = 0;
    for (size_t b = 0; b < PIN_BOUNDARIES; b++)
        count += !pin_span_holds(topo->cores[span.first].span[levels[b]], span);
    return count;
}

int pin_picker_init(struct pin_picker *picker, const struct pin_view *view,
                    const struct pin_occupancy *occupancy, hwloc_const_bitmap_t named,
                    const struct pin_free_gpus *gpus)
{
    const struct pin_topo *topo = view->topo;
    *picker = (struct pin_picker){
        .topo = topo,
        .gpus = *gpus,
        .owners = calloc(topo->nthreads, sizeof *picker->owners),
        .candidates = calloc(topo->ncores, sizeof *picker->candidates),
        .regions = reallocarray(NULL, PIN_COUNT(levels) * topo->ncores, sizeof *picker->regions),
        .lists = reallocarray(NULL, (PIN_COUNT(levels) + 1) * topo->ncores, sizeof *picker->lists),
    };
    if (!picker->owners || !picker->candidates || !picker->regions || !picker->lists)
        return -1;
    for (size_t t = 0; t < topo->nthreads; t++)
        picker->owners[t] = PIN_NOBODY;
    for (size_t c = 0; c < topo->ncores; c++) {
        struct pin_candidate *candidate = &picker->candidates[c];
        bool ours = pin_count_threads(topo, c, named) > 0;
        candidate->closed = ours || pin_view_is_taken(view, c, occupancy->taken);
        if (occupancy->penalties)
            candidate->penalty = occupancy->penalties[c];
        if (occupancy->taken && pin_count_threads(topo, c, occupancy->taken) > 0)
            object_of(picker, c, 0)->neighbours++;
        for (size_t b = 0; b < PIN_BOUNDARIES; b++)
            object_of(picker, c, b)->load[b] += ours;
    }
    return 0;
}

void pin_picker_clear(struct pin_picker *picker)
{
    free(picker->owners);
    free(picker->candidates);
    free(picker->regions);
    free(picker->lists);
    *picker = (struct pin_picker){0};
}

static bool is_balanced(const struct pin_picker *picker)
{
    return picker->rule->group->order == PIN_ORDER_BALANCED;
}

static bool is_vacant(const struct pin_picker *picker, size_t thread)
{
    return picker->owners[thread] == PIN_NOBODY &&
           hwloc_bitmap_isset(picker->rule->pool, picker->topo->threads[thread].cpu);
}

static size_t room_of(const struct pin_picker *picker, size_t c)
{
    const struct pin_core *core = &picker->topo->cores[c];
    const struct pin_candidate *candidate = &picker->candidates[c];
    size_t vacant = 0;
    for (size_t t = core->first_thread; !candidate->closed && t < core->end_thread; t++)
        vacant += is_vacant(picker, t);
    return picker->rule->by_thread ? vacant : vacant > 0 && candidate->ngiven == 0;
}

/* A domain that has to straddle takes from the emptiest objects, so as to touch few. */
static int emptiest_first(const struct pin_picker *picker, size_t a, size_t b)
{
    static const size_t largest_first[PIN_BOUNDARIES] = {1, 0, 2};
    for (size_t i = 0; i < PIN_BOUNDARIES; i++) {
        size_t boundary = largest_first[i];
        const struct pin_candidate *x = object_of(picker, a, boundary),
                                   *y = object_of(picker, b, boundary);
        if (x != y)
            return PIN_COMPARE(y->object_room[boundary], x->object_room[boundary])
                       ?: PIN_COMPARE(a, b);
    }
    return PIN_COMPARE(picker->candidates[a].penalty.tiebreak,
                       picker->candidates[b].penalty.tiebreak);
}

static int best_first(const void *left, const void *right, void *context)
{
    const struct pin_picker *picker = context;
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    const struct pin_candidate *x = &picker->candidates[a], *y = &picker->candidates[b];
    int order = PIN_COMPARE(x->contested, y->contested);
    order = order ?: PIN_COMPARE(x->penalty.holders, y->penalty.holders);
    order = order ?: PIN_COMPARE(x->gpu_distance, y->gpu_distance);
    order = order ?: PIN_COMPARE(picker->topo->cores[a].slowness, picker->topo->cores[b].slowness);
    order = order ?: PIN_COMPARE(x->penalty.noise, y->penalty.noise);
    if (order == 0 && is_balanced(picker))
        order = emptiest_first(picker, a, b);
    return order ?: PIN_COMPARE(a, b);
}

/* Lists the cores that have room, best first, and returns how many there are. */
static size_t rank_cores(struct pin_picker *picker, size_t sorted[])
{
    size_t count = 0, ngpus = picker->rule->group->gpus;
    for (size_t c = 0; c < picker->topo->ncores; c++) {
        struct pin_candidate *candidate = &picker->candidates[c];
        candidate->room = room_of(picker, c);
        candidate->contested = pin_count_threads(picker->topo, c, picker->rule->contested) > 0;
        candidate->gpu_distance =
            ngpus ? pin_free_gpus_distance(&picker->gpus, picker->topo, c, ngpus) : 0;
        for (size_t b = 0; b < PIN_BOUNDARIES; b++) {
            candidate->object_room[b] = 0;
            object_of(picker, c, b)->object_room[b] += candidate->room;
        }
        if (candidate->room > 0)
            sorted[count++] = c;
    }
    qsort_r(sorted, count, sizeof *sorted, best_first, picker);
    return count;
}

static bool repeats_a_level(const struct pin_core *core, size_t level)
{
    struct pin_span span = core->span[levels[level]];
    for (size_t l = 0; l < level; l++) {
        if (core->span[levels[l]].first == span.first && core->span[levels[l]].end == span.end)
            return true;
    }
    return false;
}

static int narrowest_first(const void *left, const void *right)
{
    const struct pin_region *a = left, *b = right;
    return PIN_COMPARE(a->straddle, b->straddle);
}

void pin_picker_begin(struct pin_picker *picker, const struct pin_rule *rule)
{
    const struct pin_topo *topo = picker->topo;
    size_t *sorted = picker->lists + PIN_COUNT(levels) * topo->ncores;
    picker->rule = rule;
    picker->nregions = 0;
    size_t count = rank_cores(picker, sorted);
    for (size_t l = 0; l < PIN_COUNT(levels); l++) {
        for (size_t c = 0; c < topo->ncores; c++)
            picker->candidates[c].region = NULL;
        for (size_t i = 0; i < count; i++) {
            const struct pin_core *core = &topo->cores[sorted[i]];
            if (repeats_a_level(core, l))
                continue;
            struct pin_span span = core->span[levels[l]];
            struct pin_candidate *object = &picker->candidates[span.first];
            if (!object->region) {
                object->region = &picker->regions[picker->nregions++];
                *object->region =
                    (struct pin_region){span, pin_straddle(topo, span),
                                        picker->lists + l * topo->ncores + span.first, 0};
            }
            object->region->cores[object->region->count++] = sorted[i];
        }
    }
    qsort(picker->regions, picker->nregions, sizeof *picker->regions, narrowest_first);
}

size_t pin_picker_room(const struct pin_picker *picker, struct pin_span span)
{
    size_t room = 0;
    for (size_t c = span.first; c < span.end; c++)
        room += picker->candidates[c].room;
    return room;
}

unsigned pin_picker_holders(const struct pin_picker *picker, struct pin_span span)
{
    unsigned least = UINT_MAX;
    for (size_t c = span.first; c < span.end; c++) {
        if (picker->candidates[c].room > 0)
            least = MIN(least, picker->candidates[c].penalty.holders);
    }
    return least;
}

struct choice {
    const struct pin_region *region;
    size_t cost[TERMS];
};

static size_t units_from(const struct pin_picker *picker, size_t core, size_t wanted,
                         struct pin_span within)
{
    return core >= within.first && core < within.end ? MIN(wanted, picker->candidates[core].room)
                                                     : 0;
}

static void add_cost(const struct pin_picker *picker, size_t core, size_t units, size_t cost[])
{
    const struct pin_candidate *candidate = &picker->candidates[core];
    cost[CONTESTED] += units * candidate->contested;
    cost[HOLDERS] += units * candidate->penalty.holders;
    cost[GPU_DISTANCE] += units * candidate->gpu_distance;
    cost[SLOWNESS] += units * picker->topo->cores[core].slowness;
    cost[NOISE] += units * candidate->penalty.noise;
    cost[POSITION] = MIN(cost[POSITION], core);
    if (!is_balanced(picker))
        return;
    for (size_t b = 0; b < PIN_BOUNDARIES; b++)
        cost[LOAD + b] += units * object_of(picker, core, b)->load[b];
    cost[TIEBREAK] += units * candidate->penalty.tiebreak;
    cost[NEIGHBOURS] += units * object_of(picker, core, 0)->neighbours;
}

static bool make_choice(const struct pin_picker *picker, struct pin_region *region, size_t width,
                        struct pin_span within, struct choice *choice)
{
    while (region->count > 0 && picker->candidates[*region->cores].room == 0) {
        region->cores++;
        region->count--;
    }
    *choice = (struct choice){region, {[STRADDLE] = region->straddle, [POSITION] = SIZE_MAX}};
    for (size_t i = 0; i < region->count && width > 0; i++) {
        size_t units = units_from(picker, region->cores[i], width, within);
        if (units > 0)
            add_cost(picker, region->cores[i], units, choice->cost);
        width -= units;
    }
    return width == 0;
}

static bool is_cheaper(const struct choice *a, const struct choice *b)
{
    size_t term = 0;
    while (term < POSITION && a->cost[term] == b->cost[term])
        term++;
    return a->cost[term] < b->cost[term];
}

static void give_thread(struct pin_picker *picker, size_t rank, size_t thread)
{
    size_t core = picker->topo->threads[thread].core;
    struct pin_candidate *candidate = &picker->candidates[core];
    picker->owners[thread] = (int)rank;
    for (size_t b = 0; candidate->ngiven == 0 && b < PIN_BOUNDARIES; b++)
        object_of(picker, core, b)->load[b]++;
    candidate->ngiven++;
}

static void give(struct pin_picker *picker, size_t rank, size_t c, size_t units)
{
    const struct pin_core *core = &picker->topo->cores[c];
    picker->candidates[c].room -= units;
    picker->candidates[c].closed = !picker->rule->by_thread;
    size_t nthreads = picker->rule->by_thread ? units : SIZE_MAX;
    for (size_t t = core->first_thread; t < core->end_thread && nthreads > 0; t++) {
        if (is_vacant(picker, t)) {
            give_thread(picker, rank, t);
            nthreads--;
        }
    }
}

static void take_choice(struct pin_picker *picker, const struct choice *choice, size_t rank,
                        size_t width, struct pin_span within)
{
    const size_t *cores = choice->region->cores;
    size_t best_core = SIZE_MAX;
    for (size_t i = 0; width > 0; i++) {
        size_t units = units_from(picker, cores[i], width, within);
        if (units == 0)
            continue;
        give(picker, rank, cores[i], units);
        width -= units;
        best_core = best_core == SIZE_MAX ? cores[i] : best_core;
    }
    picker->straddle = MAX(picker->straddle, choice->region->straddle);
    if (picker->rule->group->gpus > 0) {
        pin_free_gpus_remove_nearest(&picker->gpus, picker->topo, best_core,
                                     picker->rule->group->gpus);
        pin_picker_begin(picker, picker->rule);
    }
}

bool pin_pick(struct pin_picker *picker, size_t rank, size_t width, struct pin_span within)
{
    struct choice best = {0}, choice;
    for (size_t i = 0; i < picker->nregions; i++) {
        struct pin_region *region = &picker->regions[i];
        bool best_is_unshared = best.region && best.cost[CONTESTED] + best.cost[HOLDERS] == 0;
        if (best_is_unshared && region->straddle > best.cost[STRADDLE])
            break;
        if (region->span.end <= within.first || region->span.first >= within.end)
            continue;
        if (make_choice(picker, region, width, within, &choice) &&
            (!best.region || is_cheaper(&choice, &best)))
            best = choice;
        if (pin_span_holds(region->span, within))
            break; /* wider regions have no other cores */
    }
    if (best.region)
        take_choice(picker, &best, rank, width, within);
    return best.region != NULL;
}

bool pin_pick_cpu(struct pin_picker *picker, size_t rank, int cpu)
{
    size_t thread = (size_t)pin_topo_thread_of(picker->topo, cpu);
    struct pin_candidate *candidate = &picker->candidates[picker->topo->threads[thread].core];
    if (candidate->room == 0 || !is_vacant(picker, thread))
        return false;
    give_thread(picker, rank, thread);
    candidate->room--;
    return true;
}

void pin_unpick(struct pin_picker *picker, size_t rank, size_t c)
{
    const struct pin_core *core = &picker->topo->cores[c];
    struct pin_candidate *candidate = &picker->candidates[c];
    for (size_t t = core->first_thread; t < core->end_thread; t++) {
        if (picker->owners[t] == (int)rank) {
            picker->owners[t] = PIN_NOBODY;
            candidate->ngiven--;
        }
    }
    candidate->closed = false;
    for (size_t b = 0; candidate->ngiven == 0 && b < PIN_BOUNDARIES; b++)
        object_of(picker, c, b)->load[b]--;
}
