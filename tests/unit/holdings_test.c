/* The ledger's indexes and the queue's shortcuts, against what the claims give one by one. */
#include "daemon/host/locks.h"
#include "daemon/ledger/guess.h"
#include "daemon/node/scheduler.h"
#include "daemon/node/waiters.h"
#include "tests/unit/node_fixture.h"

enum { USERS = 3, STEPS = 2500, OUTCOME_SIZE = 512 };

static const char *const masks[] = {"0-5", "12-23", "3-8,15-20"};

/* The caller frees it. */
static json_object *random_request(const char *key)
{
    struct pin_group group = {
        .nranks = 1 + below(2), .width = below(2) ? below(4) : 1, .width_is_guess = below(2)};
    bool is_link = below(3) == 0;
    struct pin_request request = {.groups = &group,
                                  .ngroups = 1,
                                  .movable = below(4),
                                  .crowding = PIN_CROWDING_ALLOW,
                                  .takes_turns = is_link,
                                  .spares_others = is_link,
                                  .divides = is_link && group.width_is_guess && group.width == 0,
                                  .excluded = below(6) ? NULL : set_from(masks[below(3)])};
    json_object *ranks = json_object_new_array();
    for (size_t i = 0; i < group.nranks; i++)
        pin_json_append(&ranks, pin_json_int(i));
    static const char *const when_full[] = {"share", "wait", "", "", ""};
    const char *choice = when_full[below(PIN_COUNT(when_full))];
    json_object *message = PIN_REQUEST(
        "claim", {"key", pin_json_text(key)}, {"job", pin_json_text(key)}, {"ranks", ranks},
        {"when_full", pin_json_text(*choice ? choice : pin_when_full_names[PIN_WHEN_FULL_DEFAULT])},
        {"request", pin_request_to_json(&request)});
    hwloc_bitmap_free(request.excluded);
    return message;
}

static void arrive(struct job *job)
{
    const struct job *around = &world.jobs[below(JOBS)];
    bool is_nested = *around->key && below(8) == 0;
    char inside[PIN_KEY_SIZE] = "";
    if (is_nested)
        memcpy(inside, around->key, sizeof inside);
    world.user = job->user = is_nested ? around->user : (uid_t)below(USERS);
    pin_random_token(job->key, sizeof job->key);
    json_object *message = random_request(job->key);
    if (is_nested) {
        pin_json_put(&message, "inside_job", pin_json_text(inside));
        json_object_object_del(pin_get(message, "request"), "excluded");
    }
    send_request(message, &job->exchange);
}

static struct claim *claim_of(const struct job *job)
{
    return ledger_find(&world.node.ledger, job->key);
}

static void step(void)
{
    struct job *job = &world.jobs[below(JOBS)];
    struct claim *claim = claim_of(job);
    if (below(100) == 0) {
        node_clear(&world.node);
        start_daemon();
    } else if (!claim) {
        leave(job);
        arrive(job);
    } else if (claim->granted && below(4) == 0) {
        claim->since -= 61000; /* a link then does not wait for it */
    } else if (claim->granted && below(3) == 0) {
        report_use(job);
    } else {
        leave(job);
    }
}

static void check_holding(const struct holding *holding)
{
    const struct ledger *ledger = &world.node.ledger;
    hwloc_bitmap_t cpus = hwloc_bitmap_alloc();
    size_t ncores = 0;
    const struct claim *holder;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        if (holder->holding != holding)
            continue;
        assert_true(holdings_is_plain(holder));
        assert_true(holder->uid == holding->uid && holder->parent == holding->parent);
        pin_set_add(cpus, holder->placement.cpus);
        ncores += pin_topo_count_cores(ledger->topo, holder->placement.cpus);
    }
    assert_true(ncores > 0 && hwloc_bitmap_isequal(cpus, holding->cpus));
    assert_int_equal(pin_topo_count_cores(ledger->topo, cpus), ncores);
    hwloc_bitmap_free(cpus);
}

static void check_totals(void)
{
    const struct ledger *ledger = &world.node.ledger;
    size_t ngranted = 0, nranks = 0, bytes = 0;
    const struct claim *claim;
    TAILQ_FOREACH (claim, &ledger->granted, link) {
        ngranted++;
        nranks += claim->nranks;
        bytes += claim_count_bytes(claim);
    }
    TAILQ_FOREACH (claim, &ledger->waiting, link)
        bytes += claim_count_bytes(claim);
    assert_int_equal(ledger->ngranted, ngranted);
    assert_int_equal(ledger->nranks, nranks);
    assert_int_equal(ledger->bytes, bytes);
}

/* Returns how many holders are plain. */
static size_t check_indexes(void)
{
    const struct ledger *ledger = &world.node.ledger;
    const struct claim *special = TAILQ_FIRST(&ledger->holdings.special), *holder;
    struct claim *of_owner = NULL;
    size_t nplain = 0;
    TAILQ_FOREACH (holder, &ledger->granted, link) {
        nplain += holder->holding != NULL;
        assert_ptr_equal(of_owner = ledger_next_of_owner(ledger, 0, of_owner), holder);
        if (holder->holding)
            continue;
        assert_ptr_equal(special, holder);
        special = TAILQ_NEXT(holder, in_special);
    }
    assert_null(special);
    assert_null(ledger_next_of_owner(ledger, 0, of_owner));
    assert_null(ledger_next_of_owner(ledger, LEDGER_BUCKETS, NULL));
    check_totals();
    const struct holding *holding;
    LIST_FOREACH (holding, &ledger->holdings.plain, link)
        check_holding(holding);
    return nplain;
}

/* Returns whether the claim would run. */
static bool try_out(struct claim *claim, char outcome[OUTCOME_SIZE])
{
    struct load load;
    struct pin_error err;
    size_t nfree;
    assert_int_equal(scheduler_get_load(&world.node, claim, &load, NULL), 0);
    load.penalties = NULL; /* they may be random */
    assert_int_equal(queue_count_free(&world.node.ledger, claim, &load, pin_now(), &nfree, NULL),
                     0);
    bool runs = guess_place(&world.node.ledger, claim, load, pin_now(), &err) == 0;
    snprintf(outcome, OUTCOME_SIZE, "%zu free, shared %d, on %s", nfree, claim->shared,
             runs ? pin_set_text(claim->placement.cpus).text : "none");
    pin_placement_clear(&claim->placement);
    return runs;
}

static void check_newcomer(void)
{
    struct ledger *ledger = &world.node.ledger;
    struct pin_error err;
    json_object *message = random_request("0123456789abcdef");
    struct claim *claim = claim_from_request(message, &err), *holder;
    json_object_put(message);
    claim->uid = geteuid() + (uid_t)below(USERS);
    assert_int_equal(scheduler_fit(&world.node, claim, &err), 0);
    char by_sums[OUTCOME_SIZE], one_by_one[OUTCOME_SIZE];
    if (try_out(claim, by_sums))
        assert_true(claim->demand.ncores <= scheduler_count_most(&world.node, claim));

    TAILQ_FOREACH (holder, &ledger->granted, link)
        holdings_single_out(&ledger->holdings, holder);
    claim->fit_is_stale = true; /* so nothing is refused by its count */
    assert_int_equal(check_indexes(), 0);
    try_out(claim, one_by_one);
    assert_string_equal(by_sums, one_by_one);
    holdings_sum(&ledger->holdings, ledger->topo);
    claim_free(claim);
}

/* Returns how many wait. */
static size_t check_waiters(void)
{
    char outcome[OUTCOME_SIZE];
    struct claim *waiter;
    waiters_serve(-1, 0, &world.node);
    TAILQ_FOREACH (waiter, &world.node.ledger.waiting, link)
        assert_false(try_out(waiter, outcome));
    return world.node.ledger.nwaiting;
}

TEST(sums_and_counts_decide_as_the_claims_would_one_by_one)
{
    size_t nplain = 0, nwaiting = 0;
    memcpy(world.seed, (unsigned short[]){4, 5, 6}, sizeof world.seed);
    for (int i = 0; i < STEPS; i++) {
        step();
        check_indexes();
        settle();
        nplain += check_indexes();
        nwaiting += check_waiters();
        check_indexes();
        check_newcomer();
    }
    assert_true(nplain > STEPS && nwaiting > STEPS);
}

TEST(locks_are_found_by_ranges_as_they_are_cpu_by_cpu)
{
    int file = locks_open(world.dir);
    for (int round = 0; round < 200; round++) {
        hwloc_bitmap_t locked = hwloc_bitmap_alloc(), asked = hwloc_bitmap_alloc();
        for (unsigned cpu = 0; cpu < 150; cpu++) {
            if (below(1 + (size_t)round % 20) == 0)
                hwloc_bitmap_set(locked, cpu);
            if (below(1 + (size_t)round % 9) > 0)
                hwloc_bitmap_set(asked, cpu);
        }
        int held = locks_take(file, locked);
        pin_set_keep(locked, asked);
        locks_keep_contested(file, asked);
        assert_true(hwloc_bitmap_isequal(asked, locked));
        locks_drop(&held);
        hwloc_bitmap_free(locked);
        hwloc_bitmap_free(asked);
    }
    close(file);
}

static struct claim *claim_memory(struct job *job, int64_t percent)
{
    struct pin_request request = {.groups = &(struct pin_group){.nranks = 1},
                                  .ngroups = 1,
                                  .memory = memory_of_host(world.node.topo).total / 100 * percent};
    pin_random_token(job->key, sizeof job->key);
    send_request(PIN_REQUEST("claim", {"key", pin_json_text(job->key)},
                             {"ranks", json_tokener_parse("[0]")},
                             {"request", pin_request_to_json(&request)}),
                 &job->exchange);
    return claim_of(job);
}

TEST(an_old_measurement_of_memory_serves_only_a_claim_that_fits_whatever_has_changed)
{
    struct claim *holder = claim_memory(&world.jobs[0], 60);
    holder->memory = (struct claim_memory){.used = pin_request_memory(&holder->request)};
    world.node.ledger.memory.rests_until = INT64_MAX;
    assert_true(claim_memory(&world.jobs[1], 10)->granted);
    assert_true(holder->memory.used > 0);
    assert_false(claim_memory(&world.jobs[2], 60)->granted);
    assert_int_equal(holder->memory.used, 0);
}

#define WITH_DAEMON(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    world.serves_all = true;
    const struct CMUnitTest tests[] = {
        WITH_DAEMON(
            an_old_measurement_of_memory_serves_only_a_claim_that_fits_whatever_has_changed),
        WITH_DAEMON(locks_are_found_by_ranges_as_they_are_cpu_by_cpu),
        WITH_DAEMON(sums_and_counts_decide_as_the_claims_would_one_by_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
