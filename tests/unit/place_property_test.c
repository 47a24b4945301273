/* What every placement promises, over random machines, busy sets and requests. The checks ask
 * hwloc, not libpin, what a core, a cache and a NUMA node are. */
#include <glob.h>

#include "launcher/util/alloc.h"
#include "tests/unit/place_fixture.h"

enum { MAX_GROUPS = 3, MAX_RANKS = 7 };
enum border { L3 = 1, NUMA = 2 };

static unsigned short seed[3] = {7, 11, 13};

/* How often the hard cases came up. */
static size_t seen_tight, seen_straddling, seen_full, seen_crowded;

static size_t below(size_t limit)
{
    return (size_t)nrand48(seed) % limit;
}

struct trial {
    const struct pin_topo *topo;
    struct pin_request request;
    hwloc_bitmap_t taken;
    struct pin_penalty *penalties;
    bool plain;          /* whole cores, of given widths, wherever they fit best */
    hwloc_obj_t *vacant; /* the free cores */
    size_t nvacant, nallowed;
};

#define CHECK(trial, condition) ((condition) ? (void)0 : report(trial, #condition))

static void report(const struct trial *trial, const char *condition)
{
    char machine[256] = "a recorded machine", *taken;
    hwloc_topology_export_synthetic(trial->topo->hwloc, machine, sizeof machine,
                                    HWLOC_TOPOLOGY_EXPORT_SYNTHETIC_FLAG_NO_ATTRS);
    hwloc_bitmap_list_asprintf(&taken, trial->taken);
    fail_msg("not %s: %s on %s with %s taken", condition,
             pin_json_line(pin_request_to_json(&trial->request)), machine, taken);
}

static hwloc_bitmap_t random_cpus(const struct pin_topo *topo, size_t percent)
{
    hwloc_bitmap_t cpus = set_from("");
    PIN_FOREACH (cpu, topo->cpus) {
        if (below(100) < percent)
            hwloc_bitmap_set(cpus, (unsigned)cpu);
    }
    return cpus;
}

static hwloc_obj_t next_core(const struct trial *trial, hwloc_obj_t core)
{
    return hwloc_get_next_obj_by_type(trial->topo->hwloc, HWLOC_OBJ_CORE, core);
}

static void occupy(struct trial *trial)
{
    const struct pin_topo *topo = trial->topo;
    trial->request.allowed = random_cpus(topo, below(2) ? 100 : 30 + below(70));
    hwloc_bitmap_set(trial->request.allowed, (unsigned)hwloc_bitmap_first(topo->cpus));
    trial->taken = random_cpus(topo, below(3) ? below(40) : below(100));
    trial->penalties = xcalloc(topo->ncores, sizeof *trial->penalties);
    for (size_t c = 0; c < topo->ncores; c++)
        trial->penalties[c] =
            (struct pin_penalty){.noise = !below(9), .tiebreak = (unsigned)below(3)};

    hwloc_bitmap_t in_way = set_from("");
    hwloc_bitmap_and(in_way, trial->taken, trial->request.allowed);
    trial->vacant = xcalloc(topo->ncores, sizeof *trial->vacant);
    for (hwloc_obj_t core = NULL; (core = next_core(trial, core));) {
        bool allowed = hwloc_bitmap_intersects(core->cpuset, trial->request.allowed);
        trial->nallowed += allowed;
        if (allowed && !hwloc_bitmap_intersects(core->cpuset, in_way))
            trial->vacant[trial->nvacant++] = core;
    }
    hwloc_bitmap_free(in_way);
}

/* Most requests come near to filling the free cores, where mistakes show. */
static void ask(struct trial *trial)
{
    struct pin_request *request = &trial->request;
    request->crowding = PIN_CROWDING_ALLOW;
    request->ngroups = 1 + below(MAX_GROUPS);
    request->groups = xcalloc(request->ngroups, sizeof *request->groups);
    trial->plain = below(3) > 0;
    size_t part = (trial->nvacant + below(3)) / request->ngroups;
    for (struct pin_group *group = request->groups; group < request->groups + request->ngroups;
         group++) {
        group->width = 1 + below(below(4) ? 5 : 1 + part);
        group->nranks = MAX(below(4) ? part / group->width : below(1 + part / group->width), 1);
        if (request->ngroups > 1)
            group->nranks = MIN(group->nranks, MAX_RANKS);
        group->order = (enum pin_order)below(trial->plain ? 2 : 4);
        if (trial->plain)
            continue;
        group->level = (enum pin_level)below(PIN_LEVELS);
        group->per_object = below(4);
        group->rank_by_core = !below(4);
        group->fills = !below(4);
        group->fill = (enum pin_level)below(PIN_LEVELS);
        group->width = group->fills ? 0 : group->width;
    }
}

static hwloc_obj_t numa_of(const struct trial *trial, hwloc_obj_t core)
{
    hwloc_obj_t node = hwloc_get_obj_by_type(trial->topo->hwloc, HWLOC_OBJ_NUMANODE, 0);
    while (node && !hwloc_bitmap_isincluded(core->cpuset, node->cpuset))
        node = node->next_cousin;
    return node;
}

/* Cores whose memory a cpuset withheld are in no known node, so only their package tells. */
static bool are_parted(const struct trial *trial, hwloc_obj_t a, hwloc_obj_t b, unsigned borders)
{
    hwloc_topology_t hwloc = trial->topo->hwloc;
    if ((borders & L3) && hwloc_get_ancestor_obj_by_type(hwloc, HWLOC_OBJ_L3CACHE, a) !=
                              hwloc_get_ancestor_obj_by_type(hwloc, HWLOC_OBJ_L3CACHE, b))
        return true;
    if (!(borders & NUMA))
        return false;
    if (numa_of(trial, a) || numa_of(trial, b))
        return numa_of(trial, a) != numa_of(trial, b);
    return hwloc_get_ancestor_obj_by_type(hwloc, HWLOC_OBJ_PACKAGE, a) !=
           hwloc_get_ancestor_obj_by_type(hwloc, HWLOC_OBJ_PACKAGE, b);
}

/* most[i][j] is how many ranks of the first group fit beside i of the second and j of the third,
 * or -1. This adds a bin to that table. */
static void add_bin(long most[][MAX_RANKS + 1], const struct pin_group groups[], long room)
{
    for (long i = (long)groups[1].nranks; i >= 0; i--) {
        for (long j = (long)groups[2].nranks; j >= 0; j--) {
            long best = -1;
            for (long here = 0; here < (i + 1) * (j + 1); here++) {
                long di = here / (j + 1), dj = here % (j + 1), before = most[i - di][j - dj];
                long left = room - di * (long)groups[1].width - dj * (long)groups[2].width;
                if (left >= 0 && before >= 0)
                    best = MAX(best, before + left / (long)groups[0].width);
            }
            most[i][j] = best;
        }
    }
}

static bool could_avoid(const struct trial *trial, unsigned borders)
{
    struct pin_group groups[MAX_GROUPS] = {0};
    memcpy(groups, trial->request.groups, trial->request.ngroups * sizeof *groups);
    long most[MAX_RANKS + 1][MAX_RANKS + 1];
    memset(most, 0xff, sizeof most);
    most[0][0] = 0;
    for (size_t first = 0, end = 0; first < trial->nvacant; first = end) {
        while (end < trial->nvacant &&
               !are_parted(trial, trial->vacant[first], trial->vacant[end], borders))
            end++;
        add_bin(most, groups, (long)(end - first));
    }
    return most[groups[1].nranks][groups[2].nranks] >= (long)groups[0].nranks;
}

/* Returns the borders that the domain crosses. */
static unsigned check_domain(const struct trial *trial, const struct pin_group *group,
                             const struct pin_domain *domain)
{
    hwloc_bitmap_t whole = set_from("");
    hwloc_obj_t first = NULL;
    size_t ncores = 0;
    unsigned crossed = 0;
    for (size_t c = 0; c < trial->nvacant; c++) {
        hwloc_obj_t core = trial->vacant[c];
        if (!hwloc_bitmap_intersects(core->cpuset, domain->cpus))
            continue;
        first = ncores++ ? first : core;
        hwloc_bitmap_or(whole, whole, core->cpuset);
        crossed |= (are_parted(trial, first, core, L3) ? L3 : 0) |
                   (are_parted(trial, first, core, NUMA) ? NUMA : 0);
        hwloc_obj_t node = numa_of(trial, core);
        CHECK(trial, !node || hwloc_bitmap_isset(domain->mems, node->os_index));
    }
    hwloc_bitmap_and(whole, whole, trial->request.allowed);
    CHECK(trial, hwloc_bitmap_isequal(whole, domain->cpus)); /* free, allowed and whole */
    CHECK(trial, ncores > 0 && ncores == domain->width && (group->fills || ncores == group->width));
    CHECK(trial, !hwloc_bitmap_iszero(domain->mems));
    hwloc_bitmap_free(whole);
    return crossed;
}

static void check_placement(const struct trial *trial, const struct pin_placement *placement)
{
    hwloc_bitmap_t used = set_from("");
    const struct pin_domain *domain = placement->domains;
    unsigned crossed = 0;
    for (size_t g = 0; g < trial->request.ngroups; g++) {
        for (size_t r = 0; r < trial->request.groups[g].nranks; r++, domain++) {
            crossed |= check_domain(trial, &trial->request.groups[g], domain);
            CHECK(trial, !hwloc_bitmap_intersects(used, domain->cpus));
            hwloc_bitmap_or(used, used, domain->cpus);
        }
    }
    CHECK(trial, hwloc_bitmap_isequal(used, placement->cpus));
    CHECK(trial, !placement->crowded && !placement->doubled);
    for (unsigned borders = L3; trial->plain && borders <= (L3 | NUMA); borders++)
        CHECK(trial, !(crossed & borders) || !could_avoid(trial, borders));
    seen_straddling += trial->plain && crossed;
    seen_tight +=
        trial->plain && !crossed && hwloc_bitmap_weight(used) > 8 && trial->request.ngroups > 1;
    hwloc_bitmap_free(used);
}

static void check_crowd(const struct trial *trial, const struct pin_placement *placement)
{
    hwloc_bitmap_t used = set_from("");
    bool overlap = false;
    for (size_t r = 0; r < placement->nranks; r++) {
        CHECK(trial, !hwloc_bitmap_iszero(placement->domains[r].cpus));
        overlap = overlap || hwloc_bitmap_intersects(used, placement->domains[r].cpus);
        hwloc_bitmap_or(used, used, placement->domains[r].cpus);
    }
    CHECK(trial, placement->crowded && placement->doubled == overlap);
    CHECK(trial, hwloc_bitmap_isequal(used, trial->request.allowed));
    CHECK(trial, hwloc_bitmap_isequal(used, placement->cpus));
    seen_crowded++;
    hwloc_bitmap_free(used);
}

static void run_trial(const struct pin_topo *topo)
{
    struct trial trial = {.topo = topo};
    occupy(&trial);
    ask(&trial);
    size_t needed = 0;
    for (size_t g = 0; g < trial.request.ngroups; g++)
        needed += trial.request.groups[g].nranks * MAX(trial.request.groups[g].width, 1);
    struct pin_occupancy occupancy = {.taken = trial.taken, .penalties = trial.penalties};
    struct pin_placement placement;
    struct pin_error err = {0};
    pin_place(topo, &occupancy, &trial.request, &placement, &err);
    bool too_few = MIN(needed, trial.nallowed) > trial.nvacant;
    /* So many ranks an object also wait where the free cores lie in too few objects. */
    bool choosy =
        trial.request.groups->order == PIN_ORDER_PER_OBJECT && trial.nvacant < trial.nallowed;
    CHECK(&trial, err.code == (too_few ? PIN_FULL : PIN_OK) || (choosy && err.code == PIN_FULL));
    seen_full += err.code == PIN_FULL;
    if (!err.code)
        (needed > trial.nallowed ? check_crowd : check_placement)(&trial, &placement);
    pin_placement_clear(&placement);
    pin_request_clear(&trial.request);
    hwloc_bitmap_free(trial.taken);
    free(trial.penalties);
    free(trial.vacant);
}

static void run_trials(const char *machine, size_t count)
{
    struct pin_topo *topo = load_machine(machine);
    while (count-- > 0)
        run_trial(topo);
    pin_topo_free(topo);
}

/* Packages, NUMA nodes and L3 caches, nested in each way that machines have them. */
static char *random_machine(void)
{
    size_t outer = 1 + below(3), middle = 1 + below(2), inner = 1 + below(2);
    size_t cores = 2 + below(9), threads = 1 + below(2);
    static const char *const levels[][3][2] = {
        {{"pack", ""}, {"group", "[numa]"}, {"l3", ""}},
        {{"pack", ""}, {"l3", ""}, {"group", "[numa]"}},
        {{"group", "[numa]"}, {"pack", ""}, {"l3", ""}},
        {{"pack", ""}, {"group", "[numa] [numa]"}, {"l2", ""}},
    };
    const char *const(*level)[2] = levels[below(PIN_COUNT(levels))];
    return xformat("%s:%zu %s %s:%zu %s %s:%zu %s core:%zu pu:%zu", level[0][0], outer, level[0][1],
                   level[1][0], middle, level[1][1], level[2][0], inner, level[2][1], cores,
                   threads);
}

TEST(synthetic_machines)
{
    for (int i = 0; i < 150; i++) {
        char *machine = random_machine();
        run_trials(machine, 40);
        free(machine);
    }
    assert_true(seen_tight > 100 && seen_straddling > 100 && seen_full > 100 && seen_crowded > 10);
}

TEST(more_than_1024_cpus)
{
    run_trials("pack:4 group:4 [numa] l3:6 core:8 pu:2", 20);
}

TEST(recorded_machines)
{
    pin_topo_free(load_machine("large-24-socket-384pu.xml")); /* or skip */
    char *pattern = xformat("%s/topologies/*.xml", getenv("PIN_TEST_SHARED"));
    glob_t files;
    assert_int_equal(glob(pattern, 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++)
        run_trials(basename(files.gl_pathv[i]), 200);
    globfree(&files);
    free(pattern);
}

TEST(jobs_that_come_and_go_never_share_a_gpu)
{
    struct pin_topo *topo = load_machine("epyc-trento-8gpu-shuffled.xml");
    struct pin_placement jobs[4] = {0};
    hwloc_bitmap_t cpus = set_from(""), gpus = set_from("");
    for (int i = 0; i < 500; i++) {
        struct pin_placement *job = &jobs[below(PIN_COUNT(jobs))];
        if (job->nranks > 0) {
            hwloc_bitmap_andnot(cpus, cpus, job->cpus);
            hwloc_bitmap_andnot(gpus, gpus, job->gpus);
            pin_placement_clear(job);
        }
        struct pin_group group = {
            .nranks = 1 + below(2), .width = 1 + below(4), .gpus = 1 + below(2)};
        int before = hwloc_bitmap_weight(gpus), wanted = (int)(group.nranks * group.gpus);
        int result = pin_place(topo, &(struct pin_occupancy){.taken = cpus, .taken_gpus = gpus},
                               &(struct pin_request){.groups = &group, .ngroups = 1}, job, NULL);
        assert_int_equal(result, before + wanted <= 8 ? 0 : -1);
        for (size_t r = 0; r < job->nranks; r++) {
            hwloc_bitmap_or(cpus, cpus, job->domains[r].cpus);
            hwloc_bitmap_or(gpus, gpus, job->domains[r].gpus);
        }
        assert_int_equal(hwloc_bitmap_weight(gpus), before + (result == 0 ? wanted : 0));
    }
    for (size_t j = 0; j < PIN_COUNT(jobs); j++)
        pin_placement_clear(&jobs[j]);
    hwloc_bitmap_free(cpus);
    hwloc_bitmap_free(gpus);
    pin_topo_free(topo);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(synthetic_machines),
        cmocka_unit_test(more_than_1024_cpus),
        cmocka_unit_test(recorded_machines),
        cmocka_unit_test(jobs_that_come_and_go_never_share_a_gpu),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
