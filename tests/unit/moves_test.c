/* Moves: mapping masks, damping a rank's use, and what holds of a node after any sequence of jobs.
 */
#include "daemon/ledger/width.h"
#include "launcher/agent/watch/use.h"
#include "tests/unit/node_fixture.h"

static void assert_maps(const char *set, const char *from, const char *to, const char *expected)
{
    hwloc_bitmap_t sets[] = {pin_set_parse(set, NULL), pin_set_parse(from, NULL),
                             pin_set_parse(to, NULL)};
    assert_int_equal(pin_set_map(sets[0], sets[1], sets[2]), 0);
    assert_string_equal(pin_set_text(sets[0]).text, expected);
    for (size_t i = 0; i < PIN_COUNT(sets); i++)
        hwloc_bitmap_free(sets[i]);
}

static void masks_are_mapped_cpu_for_cpu(void **state)
{
    (void)state;
    assert_maps("1", "0-3", "8-11", "9");
    assert_maps("0,12", "0-1,12-13", "4-5,16-17", "4,16");
    assert_maps("0-1", "0-2", "1-3", "1,3"); /* what is in both stays */
    assert_maps("0-1", "0-1", "0-5", "0-5");
    assert_maps("1", "0-1", "0-5", "1");
    assert_maps("2", "0-3", "0-1", "0");
    assert_maps("3", "0-3", "0-1", "1");
    assert_maps("3", "0-3", "0", "0");
    assert_maps("7", "0-3", "8-11", "7");
}

static void use_rises_after_two_samples_and_falls_after_three_seconds(void **state)
{
    (void)state;
    struct use use = {.threads = 1};
    assert_false(use_update(&use, 8, 200));
    assert_false(use_update(&use, 1, 400));
    assert_false(use_update(&use, 8, 600));
    assert_true(use_update(&use, 4, 800));
    assert_int_equal(use.threads, 4);
    assert_false(use_update(&use, 2, 1000));
    assert_false(use_update(&use, 1, 800 + USE_IDLE_MS - 1));
    assert_true(use_update(&use, 1, 800 + USE_IDLE_MS));
    assert_int_equal(use.threads, 2);
}

static size_t count_of(size_t nthreads, int64_t percent, size_t ncpus)
{
    struct thread_clocks threads[64] = {{.total.running = 1000000000}};
    for (size_t i = 0; i < nthreads; i++)
        threads[i].recent.waiting = percent;
    return use_count(&(struct clock_sample){threads, nthreads, .span = 100}, ncpus);
}

static void only_threads_that_queue_count_beyond_the_cpus(void **state)
{
    (void)state;
    assert_int_equal(count_of(4, 100, 1), 4);
    assert_int_equal(count_of(4, 60, 1), 4);
    assert_int_equal(count_of(4, 25, 1), 1);
    assert_int_equal(count_of(4, 25, 4), 4);
    assert_int_equal(count_of(64, 0, 4), 1);
    assert_int_equal(count_of(50, 10, 2), 5);

    struct thread_clocks starting[] = {{.recent.waiting = 100}, {.recent.waiting = 100}};
    assert_int_equal(use_count(&(struct clock_sample){starting, 2, .span = 100}, 1), 1);
}

enum { MOST_JOBS = 8, SEEDS = 30, STEPS = 120 };

static void arrive(struct job *job)
{
    struct pin_group group = {
        .nranks = 1 + below(3), .width = below(4), .width_is_guess = below(3)};
    bool is_link = below(2);
    struct pin_request request = {.groups = &group,
                                  .ngroups = 1,
                                  .movable = true,
                                  .takes_turns = is_link,
                                  .divides = is_link && group.width_is_guess && group.width == 0,
                                  .doubts_guess = is_link && group.width > 0 && below(2)};
    json_object *ranks = json_object_new_array();
    for (size_t i = 0; i < group.nranks; i++)
        pin_json_append(&ranks, pin_json_int(i));
    job->asked = group.width_is_guess ? 0 : MAX(group.width, 1);
    pin_random_token(job->key, sizeof job->key);
    send_request(PIN_REQUEST("claim", {"key", pin_json_text(job->key)}, {"ranks", ranks},
                             {"when_full", pin_json_text("share")},
                             {"request", pin_request_to_json(&request)}),
                 &job->exchange);
}

static void a_claim_with_nested_jobs_is_not_taken_back(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "{'version':1,'verb':'claim','key':'00000000000000aa','job':'a','ranks':[0],"
        "'request':{'groups':[{'ranks':1}]}}",
        "{'version':1,'verb':'claim','key':'00000000000000bb','inside_job':'a','ranks':[0],"
        "'request':{'groups':[{'ranks':1}]}}",
        "{'version':1,'verb':'claim','key':'00000000000000aa','paused':true}"};
    struct exchange exchanges[PIN_COUNT(lines)];
    for (size_t i = 0; i < PIN_COUNT(lines); i++)
        send_request(json_tokener_parse(lines[i]), &exchanges[i]);
    assert_true(ledger_find(&world.node.ledger, "00000000000000aa")->granted);
    for (size_t i = 0; i < PIN_COUNT(lines); i++)
        pin_close(&exchanges[i].fds[PIN_FD_LIFELINE]);
}

static void check_job(const struct job *job, const unsigned holders[], bool has_free)
{
    const struct claim *claim = ledger_find(&world.node.ledger, job->key);
    const struct pin_placement *placement = &claim->placement;
    size_t ncores = 0;
    bool shares = false;
    for (size_t i = 0; i < claim->nranks; i++) {
        const struct pin_domain *domain = &placement->domains[i];
        assert_true(domain->width >= width_at(claim, i, 1) && domain->width > 0);
        assert_int_equal(hwloc_bitmap_weight(domain->cpus), 2 * domain->width);
        assert_true(hwloc_bitmap_isincluded(domain->cpus, placement->cpus));
        assert_int_equal(domain->width, job->asked ?: domain->width);
        ncores += domain->width;
    }
    assert_int_equal(hwloc_bitmap_weight(placement->cpus), 2 * ncores);
    PIN_FOREACH (cpu, placement->cpus)
        shares |= holders[cpu] > 1;
    assert_int_equal(claim->shared, shares);
    assert_false(has_free && (shares || width_deficit(claim, WIDTH_ANY) > 0));
}

static void check_node(void)
{
    unsigned holders[2 * CORES] = {0};
    const struct claim *claim;
    TAILQ_FOREACH (claim, &world.node.ledger.granted, link) {
        PIN_FOREACH (cpu, claim->placement.cpus)
            holders[cpu]++;
    }
    bool has_free = false;
    for (size_t cpu = 0; cpu < PIN_COUNT(holders); cpu++)
        has_free |= holders[cpu] == 0;
    for (const struct job *job = world.jobs; job < world.jobs + JOBS; job++) {
        if (*job->key)
            check_job(job, holders, has_free);
    }
}

static void no_busy_threads_share_a_core_while_one_is_free_and_moves_end(void **state)
{
    (void)state;
    int64_t seen = 0;
    for (int step = 0; step < SEEDS * STEPS; step++) {
        if (step % STEPS == 0)
            memcpy(world.seed, (unsigned short[]){(unsigned short)step, 5, 6}, sizeof world.seed);
        struct job *job = &world.jobs[below(1 + (size_t)step / STEPS % MOST_JOBS)];
        if (below(40) == 0) {
            node_clear(&world.node);
            start_daemon();
        } else if (!*job->key) {
            arrive(job);
        } else if (below(2)) {
            report_use(job);
        } else {
            leave(job);
        }
        int64_t moves = settle();
        assert_int_equal(settle(), moves);
        check_node();
        seen += moves;
    }
    assert_true(seen > SEEDS * STEPS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(masks_are_mapped_cpu_for_cpu),
        cmocka_unit_test(use_rises_after_two_samples_and_falls_after_three_seconds),
        cmocka_unit_test(only_threads_that_queue_count_beyond_the_cpus),
        cmocka_unit_test_setup_teardown(
            no_busy_threads_share_a_core_while_one_is_free_and_moves_end, set_up, tear_down),
        cmocka_unit_test_setup_teardown(a_claim_with_nested_jobs_is_not_taken_back, set_up,
                                        tear_down),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
