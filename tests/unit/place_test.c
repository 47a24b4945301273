/* Exact placements. Domains are written rank by rank, parted by spaces. */
#include "tests/unit/place_fixture.h"

#define TWO_BY_SIX "pack:2 [numa] l3:1 core:6 pu:1"
#define SMT "pack:2 [numa] l3:1 core:2 pu:2"              /* core n has CPUs 2n and 2n+1 */
#define SPLIT_L3 "pack:2 group:2 [numa] l3:2 core:3 pu:1" /* L3 of 3, NUMA of 6, package of 12 */
#define SUB_NUMA "pack:2 l3:1 group:2 [numa] core:3 pu:1" /* NUMA of 3, L3 of 6 */
#define WESTMERE "westmere-2x6-interleaved-ib.xml"
#define NAPLES "epyc-naples-16l3-gpu-ib.xml"
#define TRENTO "epyc-trento-8gpu-shuffled.xml"
#define POWER9 "power9-smt4-cpuless-numa.xml"
#define HYBRID "intel-hybrid-6p-8e.xml"
#define OFFLINE "offline-cpus-asymmetric.xml"
#define RESTRICTED "cpuset-restricted-opteron.xml"

struct example {
    const char *machine;
    const char *groups;  /* as in the request's JSON */
    const char *cpus;    /* NULL if it is to fail */
    const char *options; /* the request's other fields */
    const char *taken, *taken_gpus, *held, *noisy, *disliked;
    const char *mems, *gpus, *ports, *claim; /* not checked if NULL */
    const char *says; /* part of the warning or the error; NULL for silence */
    bool full, crowded, doubled;
};

static struct pin_penalty *penalties_of(const struct pin_topo *topo, const struct example *example)
{
    struct pin_penalty *penalties = calloc(topo->ncores, sizeof *penalties);
    hwloc_bitmap_t held = set_from(example->held), noisy = set_from(example->noisy),
                   disliked = set_from(example->disliked);
    for (size_t c = 0; c < topo->ncores; c++) {
        penalties[c].holders = (unsigned)hwloc_bitmap_intersects(held, topo->cores[c].cpus);
        penalties[c].noise = (unsigned)hwloc_bitmap_intersects(noisy, topo->cores[c].cpus);
        penalties[c].tiebreak = (unsigned)hwloc_bitmap_intersects(disliked, topo->cores[c].cpus);
    }
    hwloc_bitmap_free(held);
    hwloc_bitmap_free(noisy);
    hwloc_bitmap_free(disliked);
    return penalties;
}

enum part { CPUS, MEMS, GPUS, PORTS };

static void check_part(const struct example *example, const struct pin_placement *placement,
                       enum part part, const char *expected)
{
    char text[1024] = "";
    for (size_t r = 0; expected && r < placement->nranks; r++) {
        const struct pin_domain *domain = &placement->domains[r];
        struct pin_text set = pin_set_text(part == CPUS   ? domain->cpus
                                           : part == MEMS ? domain->mems
                                                          : domain->gpus);
        const char *item = part != PORTS ? set.text : domain->ports ? domain->ports : "any";
        snprintf(text + strlen(text), sizeof text - strlen(text), "%s%s", r ? " " : "", item);
    }
    if (expected && strcmp(text, expected) != 0)
        fail_msg("%s on %s: '%s', not '%s'", example->groups, example->machine, text, expected);
}

static void check_placement(const struct example *example, const struct pin_placement *placement)
{
    check_part(example, placement, CPUS, example->cpus ? example->cpus : "a failure");
    check_part(example, placement, MEMS, example->mems);
    check_part(example, placement, GPUS, example->gpus);
    check_part(example, placement, PORTS, example->ports);
    if (example->claim)
        assert_set(placement->cpus, example->claim);
    if (example->says)
        assert_says(placement->warning, example->says);
    else
        assert_string_equal(placement->warning, "");
    if (placement->crowded != example->crowded || placement->doubled != example->doubled)
        fail_msg("%s: crowded %d, doubled %d", example->groups, placement->crowded,
                 placement->doubled);
}

static void check_example(const struct example *example)
{
    struct pin_topo *topo = load_machine(example->machine);
    char text[1024];
    snprintf(text, sizeof text, "{'groups':[%s],%s}", example->groups,
             example->options ? example->options : "");
    struct pin_request request = request_from(text);
    hwloc_bitmap_t taken = set_from(example->taken), taken_gpus = set_from(example->taken_gpus);
    struct pin_penalty *penalties = penalties_of(topo, example);
    struct pin_placement placement;
    struct pin_error err = {0};
    if (pin_place(topo, &(struct pin_occupancy){taken, taken_gpus, penalties, NULL}, &request,
                  &placement, &err) == 0) {
        check_placement(example, &placement);
    } else if (example->cpus) {
        fail_msg("%s on %s: %s", text, example->machine, err.text);
    } else {
        assert_says(err.text, example->says);
        assert_int_equal(err.code, example->full ? PIN_FULL : PIN_INVALID);
    }
    struct pin_demand demand;
    assert_int_equal(pin_demand(topo, &request, &demand, NULL), err.code == PIN_INVALID ? -1 : 0);
    hwloc_bitmap_free(demand.cpus);
    pin_placement_clear(&placement);
    free(penalties);
    hwloc_bitmap_free(taken);
    hwloc_bitmap_free(taken_gpus);
    pin_request_clear(&request);
    pin_topo_free(topo);
}

#define EXPECT(machine_, groups_, ...) \
    check_example(                     \
        &(struct example){.machine = (machine_), .groups = (groups_), .cpus = __VA_ARGS__})

TEST(balances_and_keeps_neighbours_together)
{
    EXPECT(TWO_BY_SIX, "{'ranks':4}", "0 1 6 7", .mems = "0 0 1 1", .claim = "0-1,6-7");
    EXPECT(TWO_BY_SIX, "{'ranks':4}", "2 3 8 9", .taken = "0-1,6-7");
    EXPECT(TWO_BY_SIX, "{'ranks':4}", "4 5 10 11", .taken = "0-3,6-9");
    EXPECT(TWO_BY_SIX, "{'ranks':4}", "5 6 7 8", .taken = "0-4");
    EXPECT(TWO_BY_SIX, "{'ranks':1}", "6", .taken = "0");
    EXPECT(SPLIT_L3, "{'ranks':2}", "0 12");
    EXPECT(SPLIT_L3, "{'ranks':4}", "0 6 12 18");
    EXPECT(SPLIT_L3, "{'ranks':8}", "0 3 6 9 12 15 18 21");
    EXPECT(SUB_NUMA, "{'ranks':2}", "0 6", .mems = "0 2");
    EXPECT(TWO_BY_SIX, "{'ranks':1},{'ranks':1},{'ranks':0},{'ranks':2}", "0 1 6 7");
    EXPECT(TWO_BY_SIX, "", "", .claim = "");
}

TEST(waits_when_cores_are_taken)
{
    EXPECT(TWO_BY_SIX, "{'ranks':5}", NULL, .taken = "0-3,6-9", .full = true,
           .says = "needs 5 cores and this node has 4 free");
    EXPECT(SMT, "{'ranks':4}", NULL, .taken = "7", .full = true, .says = "has 3 free");
    EXPECT(TWO_BY_SIX, "{'ranks':13}", NULL, .taken = "3", .full = true, .says = "needs 12 cores");
    EXPECT(TWO_BY_SIX, "{'ranks':2,'pool':{'numbers':'0-1'}}", NULL, .taken = "1", .full = true,
           .says = "not those it can use");
}

TEST(wide_ranks_stay_in_one_cache)
{
    EXPECT(TWO_BY_SIX, "{'ranks':1,'width':4,'guess':true}", "0-3");
    EXPECT(TWO_BY_SIX, "{'ranks':2,'width':4,'guess':true}", "0-3 6-9");
    EXPECT(TWO_BY_SIX, "{'ranks':3,'width':4,'guess':true}", "0-3 4-5,10-11 6-9",
           .mems = "0 0-1 1");
    EXPECT(SPLIT_L3, "{'ranks':1,'width':3}", "3-5", .taken = "0,6-23");
    EXPECT(SPLIT_L3, "{'ranks':4,'width':4}", "0-3 6-9 12-15 18-21");
    EXPECT(SUB_NUMA, "{'ranks':1,'width':4}", "6-9", .taken = "0-2");
    EXPECT("pack:1 group:4 [numa] core:4 pu:1", "{'ranks':1,'width':8}", "4-11", .taken = "0");
    EXPECT("group:2 [numa] pack:2 core:2 pu:1", "{'ranks':1,'width':3}", "4-6", .taken = "0-1");
}

TEST(mixed_widths_are_packed_exactly)
{
    EXPECT(TWO_BY_SIX, "{'ranks':2},{'ranks':2,'width':5}", "5 11 0-4 6-10");
    EXPECT(TWO_BY_SIX, "{'ranks':2,'width':3},{'ranks':3,'width':2}", "0-2 3-5 6-7 8-9 10-11");
    /* Neither spreading nor best fit finds this one. */
    EXPECT("pack:2 [numa] core:7 pu:1", "{'ranks':2,'width':3},{'ranks':4,'width':2}",
           "0-2 7-9 3-4 5-6 10-11 12-13");
    EXPECT(
        "pack:2 [numa] core:10 pu:1",
        "{'ranks':1,'width':5},{'ranks':1,'width':4},{'ranks':3,'width':3},{'ranks':1,'width':2}",
        "0-4 10-13 5-7 14-16 17-19 8-9");
}

TEST(penalties_in_their_order)
{
    EXPECT(TWO_BY_SIX, "{'ranks':2}", "1 6", .disliked = "0");
    EXPECT(TWO_BY_SIX, "{'ranks':2}", "0 6", .disliked = "0-5");
    EXPECT(TWO_BY_SIX, "{'ranks':2,'order':'packed'}", "0 1", .disliked = "0");
    EXPECT(TWO_BY_SIX, "{'ranks':2}", "6 7", .noisy = "0-5");
    EXPECT(TWO_BY_SIX, "{'ranks':1,'width':2}", "0,5", .noisy = "0-4,6-10");
    EXPECT(TWO_BY_SIX, "{'ranks':1,'width':2}", "5,11", .held = "0-4,6-10");
    EXPECT(TWO_BY_SIX, "{'ranks':3}", "0 10 11", .held = "0-9");
    EXPECT(TWO_BY_SIX, "{'ranks':1,'order':'in-turn','level':'package'}", "6", .held = "0-5");
    EXPECT(TWO_BY_SIX, "{'ranks':3,'order':'cpu-number'}", "10 11 0", .held = "0-9");
}

TEST(stays_inside_the_allowed_set)
{
    EXPECT(SMT, "{'ranks':2}", "0 3", "'allowed':'0,3'", .taken = "1-2", .claim = "0,3");
    EXPECT(TWO_BY_SIX, "{'ranks':2}", "5 9", "'allowed':'5,9,400'");
    EXPECT(SMT, "{'ranks':3}", "2-3 4-5 6-7", "'excluded':'1'");
    EXPECT(SMT, "{'ranks':2}", "0 4", "'excluded':'1,3,5,7'", .claim = "0-1,4-5");
    EXPECT(TWO_BY_SIX, "{'ranks':2}", "0 6", "'allowed_mems':'1'", .mems = "1 1");
    EXPECT(SMT, "{'ranks':1}", NULL, "'excluded':'0-7'", .says = "(0-7) are excluded");
    EXPECT(SMT, "{'ranks':1}", NULL, "'allowed':'8'", .says = "none of this node's CPUs (0-7)");
}

TEST(orders)
{
    EXPECT(TWO_BY_SIX, "{'ranks':3,'order':'packed'}", "1 2 3", .taken = "0");
    EXPECT(TWO_BY_SIX, "{'ranks':4,'order':'in-turn','level':'package'}", "0 6 1 7");
    EXPECT(TWO_BY_SIX, "{'ranks':4,'order':'in-turn','level':'package'}", "5 6 7 8",
           .taken = "0-4");
    EXPECT(TWO_BY_SIX, "{'ranks':4,'order':'in-turn','level':'numa','rank_by_core':true}",
           "0 1 6 7");
    EXPECT(TWO_BY_SIX, "{'ranks':5,'order':'per-object','level':'package','per_object':2}",
           "0 1 6 7 2");
    EXPECT(TWO_BY_SIX, "{'ranks':2,'order':'per-object','level':'package','per_object':2}", "6 7",
           .taken = "0-4");
    EXPECT(SPLIT_L3, "{'ranks':2,'width':4,'order':'in-turn','level':'l3'}", "0-3 6-9");
    EXPECT("core:2 pu:2(indexes=0,2,1,3)", "{'ranks':3,'order':'cpu-number'}", "0 1 2",
           .claim = "0-3");
    EXPECT(TWO_BY_SIX, "{'ranks':2,'pool':{'numbers':'4-9'}},{'ranks':2}", "4 6 0 7");
    EXPECT(TWO_BY_SIX, "{'ranks':2,'pool':{'numbers':'4-7'}},{'ranks':4,'pool':{'numbers':'6-9'}}",
           "4 5 6 7 8 9");
    EXPECT(TWO_BY_SIX, "{'ranks':10},{'ranks':2,'pool':{'numbers':'0,6'}}",
           "1 2 3 4 5 7 8 9 10 11 0 6");
}

TEST(hardware_threads)
{
    EXPECT(SMT, "{'ranks':3,'unit':'thread','order':'packed'}", "0 1 2", .claim = "0-3");
    EXPECT(SMT, "{'ranks':8,'unit':'thread'}", "0 1 2 3 4 5 6 7");
    EXPECT(SMT, "{'ranks':2,'width':3,'unit':'thread'}", "0-2 4-6", .claim = "0-7");
    EXPECT(SMT, "{'ranks':2,'width':3,'unit':'thread-as-core'}", "0-3 4-7");
    EXPECT(SMT, "{'ranks':2,'unit':'thread'},{'ranks':3}", "6 7 0-1 2-3 4-5");
    EXPECT(SMT, "{'ranks':2,'pool':{'numbers':'0,2'}}", "0 2", .claim = "0-3");
}

TEST(ranks_divide_their_object)
{
    const char *three =
        "{'ranks':3,'order':'in-turn','level':'package','fills':true,'fill':'package'}";
    EXPECT(TWO_BY_SIX, three, "0-2 6-11 3-5");
    EXPECT(TWO_BY_SIX, three, "1-2 6-11 3-4", .taken = "0");
    EXPECT(TWO_BY_SIX, three, "6-7 8-9 10-11", .taken = "0-5");
    EXPECT(TWO_BY_SIX, "{'ranks':2,'order':'packed','fills':true,'fill':'numa'}", "0-2 3-5");
    EXPECT(TWO_BY_SIX, "{'ranks':4,'fills':true}", "0-2 3-5 6-8 9-11");
    EXPECT(TWO_BY_SIX, "{'ranks':1,'fills':true},{'ranks':1,'width':2}", "2-11 0-1");
    EXPECT("pack:2 core:2 pu:1", "{'ranks':2,'fills':true,'fill':'l3'}", "0-1 2-3");
}

TEST(named_cpus)
{
    const char *two = "{'ranks':2,'named':[{'numbers':'5'},{'numbers':'0,2'}]}";
    EXPECT(SMT, two, "5 0,2", .claim = "0-5", .mems = "1 0");
    EXPECT(SMT, two, NULL, .taken = "4", .full = true, .says = "core of CPU 4");
    EXPECT(SMT, two, NULL, "'allowed':'0-3'", .taken = "0",
           .says = "CPU 5 is outside the allowed set; the allowed CPUs on this node are 0-3");
    EXPECT(SMT, two, NULL, "'excluded':'4'", .says = "CPU 5 is excluded");
    EXPECT(SMT, "{'ranks':1,'named':[{'numbers':'8'}]}", NULL, .says = "CPU 8 does not exist");
    EXPECT(SMT, "{'ranks':1,'named':[{'numbers':''}]}", NULL, .says = "is empty");
    EXPECT(SMT, "{'ranks':1},{'ranks':1,'named':[{'numbers':'0'}]}", "4-5 0");
    const char *short_list = "{'ranks':3,'named':[{'numbers':'2'},{'numbers':'0'}]}";
    EXPECT(SMT, short_list, "2 0 2", .doubled = true, .says = "covers only 2 of 3 ranks");
    EXPECT(SMT, short_list, NULL, "'crowding':'refuse'", .says = "covers only 2 of 3 ranks");
    EXPECT(SMT, "{'ranks':2,'named':[{'numbers':'0-1'},{'numbers':'0-1'}]}", "0-1 0-1");
    EXPECT(SMT, "{'ranks':2,'named':[{'numbers':'1'},{'numbers':'1'}]}", "1 1", .doubled = true,
           .says = "several ranks name CPU 1");
}

TEST(logical_numbers_count_the_allowed_set)
{
    const char *second = "{'ranks':1,'named':[{'numbering':'logical','numbers':'1'}]}";
    EXPECT(SMT, second, "4-5", "'allowed':'2-7'");
    EXPECT(SMT, second, "2", "'excluded':'1,3,5,7'");
    EXPECT(SMT, second, NULL, "'allowed':'2-3'", .says = "no core 1");
    EXPECT(SMT, "{'ranks':1,'unit':'thread','named':[{'numbering':'logical','numbers':'1'}]}", "1");
    EXPECT(SMT,
           "{'ranks':2,'named':[{'numbering':'package','package':1,'numbers':'1'},"
           "{'numbering':'package'}]}",
           "6-7 0-3");
    EXPECT(SMT, "{'ranks':1,'named':[{'numbering':'package','package':2}]}", NULL,
           .says = "no package 2");
}

TEST(guessed_widths_shrink)
{
    EXPECT(SMT, "{'ranks':2,'width':4,'guess':true}", "0-3 4-7");
    EXPECT(SMT, "{'ranks':2,'width':5,'guess':true}", "0-3 4-7",
           .says = "10 threads on this node's 4 cores (8 hardware threads)");
    EXPECT(SMT, "{'ranks':2,'width':5,'guess':true}", "0-3 4-7", "'crowding':'allow'");
    EXPECT(SMT, "{'ranks':1,'width':3,'guess':true},{'ranks':1,'width':3}", "6-7 0-5");
    EXPECT(SMT, "{'ranks':1,'width':3,'guess':true}", NULL, .taken = "0-3", .full = true,
           .says = "needs 3 cores");
}

TEST(crowds_use_cores_then_threads_then_double_up)
{
    EXPECT(SMT, "{'ranks':6}", "0 1 2-3 4 5 6-7", .crowded = true, .claim = "0-7",
           .says = "6 ranks, but this node has 4 cores (8 hardware threads)");
    const char *allow = "'crowding':'allow'";
    EXPECT(SMT, "{'ranks':8}", "0 1 2 3 4 5 6 7", allow, .crowded = true);
    EXPECT(SMT, "{'ranks':10}", "0 0 1 2 3 4 4 5 6 7", allow, .crowded = true, .doubled = true);
    EXPECT(SMT, "{'ranks':4,'width':2}", "0-1 2-3 4-5 6-7", allow, .crowded = true);
    EXPECT(SMT, "{'ranks':8,'order':'in-turn','level':'package'}", "0 4 1 5 2 6 3 7", allow,
           .crowded = true);
    EXPECT("core:2 pu:1", "{'ranks':2,'width':2}", "0-1 0-1", .crowded = true, .doubled = true,
           .says = "2 ranks (4 cores in all)");
    EXPECT(SMT, "{'ranks':2,'pool':{'numbers':'2-3'}}", "2 3", .taken = "0", .claim = "2-3",
           .crowded = true, .says = "the list of CPUs has 1 core");
    EXPECT(SMT, "{'ranks':1,'named':[{'numbers':'0'}]},{'ranks':4}", "0 2 3 4-5 6-7",
           .crowded = true, .says = "5 ranks");
    EXPECT(SMT, "{'ranks':5}", NULL, "'crowding':'refuse'", .says = "5 ranks, but this node has 4");
    EXPECT(SMT, "{'ranks':1,'width':5}", NULL, .says = "a rank needs 5 cores, but this node has 4");
    EXPECT(SMT, "{'ranks':1,'width':2000000000}", "0-7", allow, .crowded = true);
}

TEST(floating_ranks_claim_nothing)
{
    const char *floating = "'floating':true";
    EXPECT(SMT, "{'ranks':2}", "4-7 4-7", floating, .taken = "0", .held = "2", .claim = "",
           .mems = "1 1");
    EXPECT(SMT, "{'ranks':3}", "0-7 0-7 0-7", floating, .taken = "0-3");
    EXPECT(SMT, "{'ranks':1,'width':9}", "0-7", floating, .taken = "0-7");
    EXPECT("core:1 pu:1", "{'ranks':2}", "0 0", floating, .crowded = true, .doubled = true,
           .says = "2 ranks");
}

TEST(unusual_machines)
{
    EXPECT("pu:4", "{'ranks':2,'width':2}", "0-1 2-3", .mems = "0 0");
    EXPECT("pack:4 [numa] l3:4 core:64 pu:2", "{'ranks':4}", "0-1 512-513 1024-1025 1536-1537");
    EXPECT("pack:2 [numa] [numa] core:2 pu:1", "{'ranks':2}", "0 2", .mems = "0 2");
}

TEST(recorded_machines)
{
    EXPECT(WESTMERE, "{'ranks':4}", "0,12 2,14 1,13 3,15", .mems = "0 0 1 1");
    EXPECT("xeon-x5650-2x6-one-numa.xml", "{'ranks':2}", "0,12 6,18", .mems = "0 0");
    EXPECT(NAPLES, "{'ranks':2,'width':3}", "0-2,48-50 24-26,72-74", .mems = "0 4");
    EXPECT(POWER9, "{'ranks':2}", "0-3 88-91", .mems = "0 8");
    EXPECT(POWER9, "{'ranks':1}", "0-3", "'allowed_mems':'8,252-255'", .mems = "8");
    EXPECT("arm-128core-clusters.xml", "{'ranks':4}", "0 32 64 96", .mems = "0 1 2 3");
    EXPECT("knl-snc4-flat-hbm.xml", "{'ranks':2}", "0,68,136,204 18,86,154,222", .mems = "0 1");
    EXPECT("opteron-sparse-numa-ids.xml", "{'ranks':8}", "0 6 12 18 24 30 36 42",
           .mems = "0 1 2 33 34 45 72 73");
    EXPECT(OFFLINE, "{'ranks':6}", "0 4,12 1 6 3 15");
    EXPECT(OFFLINE, "{'ranks':1,'named':[{'numbers':'2'}]}", NULL, .says = "CPU 2 is offline");
    EXPECT(RESTRICTED, "{'ranks':6}", "0 2 5 6 12 14", .mems = "1-5 1 2 3 1-5 1-5");
}

TEST(fast_cores_come_first)
{
    EXPECT(HYBRID, "{'ranks':6}", "0-1 2-3 4-5 6-7 8-9 10-11");
    EXPECT(HYBRID, "{'ranks':14}", "0-1 2-3 4-5 6-7 8-9 10-11 12 13 14 15 16 17 18 19");
    EXPECT(HYBRID, "{'ranks':2}", "10-11 12", .taken = "0-9", .disliked = "10");
}

TEST(ranks_get_the_gpus_beside_them)
{
    EXPECT(TRENTO, "{'ranks':4,'gpus':2}", "0,64 16,80 32,96 48,112", .gpus = "4-5 2-3 6-7 0-1");
    EXPECT(TRENTO, "{'ranks':2,'gpus':2}", "32,96 48,112", .taken_gpus = "2-5", .gpus = "6-7 0-1");
    EXPECT(TRENTO, "{'ranks':2,'gpus':1}", "48,112 56,120", "'allowed_amd_gpus':'0-1'",
           .gpus = "0 1");
    EXPECT(TRENTO, "{'ranks':2,'gpus':1,'named':[{'numbers':'0'},{'numbers':'48'}]}", "0 48",
           .taken_gpus = "1-6", .gpus = "7 0");
    EXPECT(NAPLES, "{'ranks':4,'gpus':1}", "6,54 12,60 30,78 42,90", .gpus = "0 1 2 3");
    EXPECT(NAPLES, "{'ranks':1,'gpus':1}", "36,84", "'allowed':'36,84'", .gpus = "2");
    EXPECT(WESTMERE, "{'ranks':3,'gpus':1}", "0,12 1,13 3,15", .gpus = "0 1 2");
    EXPECT(WESTMERE, "{'ranks':1,'gpus':2}", "1,13", .gpus = "1-2");
    EXPECT(WESTMERE, "{'ranks':1,'gpus':1}", "0-23", "'floating':true", .taken_gpus = "0",
           .gpus = "1");
}

TEST(gpus_run_out)
{
    EXPECT(TRENTO, "{'ranks':4,'gpus':2}", NULL, .taken_gpus = "3", .full = true,
           .says = "has 7 free");
    EXPECT(TRENTO, "{'ranks':3,'gpus':3}", NULL, .taken = "0-127",
           .says = "9 GPUs and this node has 8;");
    EXPECT(TRENTO, "{'ranks':3,'gpus':1}", NULL, "'allowed_amd_gpus':'0-1'",
           .says = "has 2 within");
    EXPECT("knl-snc4-flat-hbm.xml", "{'ranks':1,'gpus':1}", NULL, .says = "this node has 0;");
}

TEST(ranks_prefer_the_nearest_cards)
{
    EXPECT(POWER9, "{'ranks':2}", "0-3 88-91", .ports = "mlx5_0:1,mlx5_1:1 mlx5_2:1,mlx5_3:1");
    EXPECT(POWER9, "{'ranks':1}", "0-175", "'floating':true", .ports = "any");
    EXPECT(NAPLES, "{'ranks':1}", "0,48", .ports = "any");
}

static void check_demand(const char *text, const char *cpus, size_t ncores)
{
    struct pin_topo *topo = load_machine(SMT);
    struct pin_request request = request_from(text);
    struct pin_demand demand;
    assert_int_equal(pin_demand(topo, &request, &demand, NULL), 0);
    assert_set(demand.cpus, cpus);
    assert_int_equal(demand.ncores, ncores);
    hwloc_bitmap_free(demand.cpus);
    pin_request_clear(&request);
    pin_topo_free(topo);
}

TEST(demand_is_what_a_waiter_needs)
{
    check_demand("{'groups':[{'ranks':1,'width':3}],'excluded':'0'}", "2-7", 3);
    check_demand("{'groups':[{'ranks':3,'unit':'thread'}]}", "0-7", 2);
    check_demand("{'groups':[{'ranks':2,'named':[{'numbers':'0'},{'numbers':'4'}]}]}", "0-1,4-5",
                 2);
    check_demand("{'groups':[{'ranks':1,'pool':{'numbers':'2,4'}}]}", "2-5", 1);
    check_demand("{'groups':[{'ranks':2,'fills':true}]}", "0-7", 2);
    check_demand("{'groups':[{'ranks':99}]}", "0-7", 4);
    check_demand("{'groups':[{'ranks':2}],'floating':true}", "", 0);
}

TEST(shape_counts_what_is_left)
{
    struct pin_topo *topo = load_machine(SPLIT_L3);
    struct pin_request request = request_from("{'allowed':'0-12','excluded':'3-5'}");
    struct pin_shape shape, expected = {{1, 2, 3, 4, 10, 10, 10, 10}};
    assert_int_equal(pin_shape(topo, &request, &shape, NULL), 0);
    assert_memory_equal(&shape, &expected, sizeof shape);
    pin_request_clear(&request);
    pin_topo_free(topo);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(balances_and_keeps_neighbours_together),
        cmocka_unit_test(waits_when_cores_are_taken),
        cmocka_unit_test(wide_ranks_stay_in_one_cache),
        cmocka_unit_test(mixed_widths_are_packed_exactly),
        cmocka_unit_test(penalties_in_their_order),
        cmocka_unit_test(stays_inside_the_allowed_set),
        cmocka_unit_test(orders),
        cmocka_unit_test(hardware_threads),
        cmocka_unit_test(ranks_divide_their_object),
        cmocka_unit_test(named_cpus),
        cmocka_unit_test(logical_numbers_count_the_allowed_set),
        cmocka_unit_test(guessed_widths_shrink),
        cmocka_unit_test(crowds_use_cores_then_threads_then_double_up),
        cmocka_unit_test(floating_ranks_claim_nothing),
        cmocka_unit_test(unusual_machines),
        cmocka_unit_test(recorded_machines),
        cmocka_unit_test(fast_cores_come_first),
        cmocka_unit_test(ranks_get_the_gpus_beside_them),
        cmocka_unit_test(gpus_run_out),
        cmocka_unit_test(ranks_prefer_the_nearest_cards),
        cmocka_unit_test(demand_is_what_a_waiter_needs),
        cmocka_unit_test(shape_counts_what_is_left),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
