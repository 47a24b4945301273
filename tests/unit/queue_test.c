/* The queue's rules, with time and users as inputs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

#include "daemon/ledger/kept.h"
#include "daemon/ledger/overdue.h"
#include "daemon/ledger/queue.h"

static struct pin_topo *topo;
static struct ledger ledger;
static struct load load;
static int64_t now, time_of_day;

static bool place(struct claim *claim)
{
    struct pin_error err;
    if (queue_place(&ledger, claim, &load, now, &err) < 0) {
        assert_int_equal(err.code, PIN_FULL);
        return false;
    }
    claim->since = now;
    ledger_grant(&ledger, claim);
    overdue_count_pass(&ledger, claim, now);
    overdue_mark(&ledger, ++time_of_day);
    return true;
}

/* `job` names the sweep that it is for, or is NULL. */
static struct claim *arrive_for(const char *job, uid_t uid, size_t nranks,
                                enum pin_when_full when_full)
{
    struct claim *claim = calloc(1, sizeof *claim);
    struct pin_group *group = calloc(1, sizeof *group);
    group->nranks = nranks;
    *claim = (struct claim){.uid = uid,
                            .nranks = nranks,
                            .when_full = when_full,
                            .request = {.groups = group, .ngroups = 1, .yields = job}};
    snprintf(claim->job, sizeof claim->job, "%s", job ?: "");
    assert_int_equal(pin_demand(topo, &claim->request, &claim->demand, NULL), 0);
    ledger_admit(&ledger, claim, now);
    place(claim);
    return claim;
}

static struct claim *arrive(uid_t uid, size_t nranks, enum pin_when_full when_full)
{
    return arrive_for(NULL, uid, nranks, when_full);
}

static struct claim *submit(uid_t uid, size_t nranks)
{
    return arrive(uid, nranks, PIN_WHEN_FULL_DEFAULT);
}

static void serve(void)
{
    overdue_mark(&ledger, ++time_of_day);
    for (struct claim *claim = TAILQ_FIRST(&ledger.waiting); claim;)
        claim = place(claim) ? TAILQ_FIRST(&ledger.waiting) : TAILQ_NEXT(claim, link);
    overdue_account(&ledger, now);
}

static void finish(struct claim *claim)
{
    ledger_remove(&ledger, claim, now);
    serve();
}

#define assert_cpus(claim, list) \
    assert_string_equal(pin_set_text((claim)->placement.cpus).text, list)

static void a_job_that_fits_runs_past_a_waiter(void **state)
{
    (void)state;
    submit(1, 3);
    assert_false(submit(1, 4)->granted);
    assert_cpus(submit(1, 1), "3");
}

static void freed_cores_are_kept_for_a_minute(void **state)
{
    (void)state;
    submit(1, 3);
    struct claim *brief = submit(1, 1), *large = submit(1, 4);
    now += 5 * QUEUE_KEEP_MS;
    finish(brief);
    struct claim *small = submit(2, 1);
    now += QUEUE_KEEP_MS - 1;
    serve();
    assert_false(small->granted);
    now += 1;
    serve();
    assert_cpus(small, "3");
    assert_false(large->granted);
}

static void pass_time(int64_t milliseconds)
{
    serve();
    now += milliseconds;
    overdue_account(&ledger, now);
    serve();
}

static void two_loops_of_long_jobs_pass_a_wide_one_once(void **state)
{
    (void)state;
    struct claim *left = submit(1, 2), *right = submit(1, 2), *wide = submit(1, 4);
    finish(left);
    left = submit(1, 2);
    pass_time(QUEUE_KEEP_MS);
    assert_true(left->granted);
    finish(right);
    right = submit(1, 2);
    pass_time(100 * (int64_t)QUEUE_KEEP_MS);
    assert_false(right->granted);
    finish(left);
    assert_true(wide->granted);
}

static void behind_an_earlier_job_cores_idle_for_one_minute_and_the_passes_are_bounded(void **state)
{
    (void)state;
    struct claim *earlier = submit(1, 1), *brief = submit(1, 3), *wide = submit(1, 4);
    finish(brief);
    brief = submit(1, 3);
    pass_time(QUEUE_KEEP_MS);
    size_t passes = 0;
    for (; brief->granted; passes++) {
        finish(brief);
        brief = submit(1, 3);
    }
    assert_int_equal(passes, 4 * OVERDUE_PASSES_PER_CORE);
    finish(earlier);
    assert_true(wide->granted);
}

static void a_waiter_that_keeps_few_cores_does_not_let_its_users_next_starve(void **state)
{
    (void)state;
    submit(1, 1);
    struct claim *standing_by = submit(1, 1), *wide = submit(1, 4);
    standing_by->turn.standby = standing_by->turn.paused = standing_by->turn.spans_hosts = true;
    ledger_take_back(&ledger, standing_by, now);
    size_t passes = 0;
    for (struct claim *brief; (brief = submit(1, 1))->granted; passes++)
        finish(brief);
    assert_true(wide->turn.advice.overdue);
    assert_int_equal(passes, 2 * 4 * OVERDUE_PASSES_PER_CORE);
}

static void a_node_that_has_idled_too_much_keeps_nothing_until_it_has_made_that_up(void **state)
{
    (void)state;
    struct claim *left = submit(1, 2), *right = submit(1, 2), *wide = submit(1, 4);
    ledger.idle = (struct idle_account){.spent = 5 * (int64_t)QUEUE_KEEP_MS, .time = now};
    finish(left);
    left = submit(1, 2);
    finish(right);
    assert_true(left->granted && submit(1, 1)->granted && !wide->granted);
    pass_time(10 * (int64_t)QUEUE_KEEP_MS);
    assert_false(submit(1, 1)->granted);
}

static void the_overdue_jobs_of_one_user_take_turns_with_another_users(void **state)
{
    (void)state;
    struct claim *running = submit(1, 3);
    struct claim *first = submit(1, 4), *second = submit(1, 4), *third = submit(1, 4);
    struct claim *passing = submit(1, 1), *others = submit(2, 4);
    finish(running);
    running = passing;
    struct claim *expected[] = {first, others, second, third};
    for (size_t i = 0; i < PIN_COUNT(expected); i++) {
        finish(running);
        running = TAILQ_FIRST(&ledger.granted);
        assert_ptr_equal(running, expected[i]);
    }
}

static void a_waiter_that_gives_up_frees_what_was_kept(void **state)
{
    (void)state;
    submit(1, 3);
    struct claim *brief = submit(1, 1), *large = submit(1, 4);
    finish(brief);
    struct claim *small = submit(1, 1);
    assert_false(small->granted);
    finish(large);
    assert_true(small->granted);
}

static void users_take_turns(void **state)
{
    (void)state;
    struct claim *running = submit(1, 4);
    struct claim *first = submit(1, 4), *second = submit(1, 4), *third = submit(1, 4);
    struct claim *others = submit(2, 4);
    struct claim *expected[] = {first, others, second, third};
    for (size_t i = 0; i < PIN_COUNT(expected); i++) {
        finish(running);
        running = TAILQ_FIRST(&ledger.granted);
        assert_ptr_equal(running, expected[i]);
    }
}

static void sharing_takes_the_least_held_cores(void **state)
{
    (void)state;
    submit(1, 3);
    struct claim *first = arrive(1, 2, PIN_WHEN_FULL_SHARE);
    assert_true(first->shared);
    assert_cpus(first, "0,3");
    assert_cpus(arrive(1, 3, PIN_WHEN_FULL_SHARE), "1-3");
}

/* Each is replaced before it ends, so their cores are never without one of them. */
static void jobs_that_share_neither_wait_nor_starve_a_waiter(void **state)
{
    (void)state;
    for (size_t width = 1; width <= 4; width++) {
        struct claim *brief = submit(1, 2), *state_dir = submit(1, 2), *large = submit(1, 4);
        finish(brief);
        struct claim *sharing = arrive(2, width, PIN_WHEN_FULL_SHARE);
        assert_true(sharing->granted);
        assert_true(width > 2 || hwloc_bitmap_first(sharing->placement.cpus) == 2);
        finish(state_dir);
        assert_int_equal(large->granted, width > 2);
        struct claim *next = arrive(2, width, PIN_WHEN_FULL_SHARE);
        assert_true(next->granted);
        finish(sharing);
        assert_cpus(large, "0-3");
        assert_true(large->shared);
        finish(next);
        finish(large);
    }
}

static void a_job_that_was_told_to_wait_also_waits_for_a_trespasser(void **state)
{
    (void)state;
    struct claim *first = submit(1, 2), *large = arrive(1, 4, PIN_WHEN_FULL_WAIT);
    finish(submit(1, 2));
    struct claim *sharing = arrive(2, 4, PIN_WHEN_FULL_SHARE), *later = submit(3, 4);
    finish(first);
    assert_false(large->granted);
    finish(large);
    assert_false(later->granted);
    finish(sharing);
    assert_true(later->granted && !later->shared);
}

static void a_spawned_world_is_refused_where_its_parent_fills_the_cap(void **state)
{
    (void)state;
    ledger.max_user_cores = 3;
    submit(1, 2);
    struct pin_group group = {.nranks = 2};
    struct claim world = {.uid = 1,
                          .when_full = PIN_WHEN_FULL_SHARE,
                          .request = {.groups = &group, .ngroups = 1},
                          .demand.ncores = 2};
    struct pin_error err;
    assert_int_equal(queue_place(&ledger, &world, &load, now, &err), -1);
    assert_int_equal(err.code, PIN_INVALID);
    snprintf(world.job, sizeof world.job, "another");
    assert_int_equal(queue_place(&ledger, &world, &load, now, &err), -1);
    assert_int_equal(err.code, PIN_FULL);
}

static void sharing_goes_on_beside_a_job_that_the_waiter_waits_for(void **state)
{
    (void)state;
    submit(1, 4);
    submit(1, 4);
    for (int i = 0; i < 3; i++) {
        struct claim *sharing = arrive(2, 4, PIN_WHEN_FULL_SHARE);
        assert_true(sharing->granted);
        finish(sharing);
    }
}

static void foreign_load_is_avoided_then_shared_unless_told_to_wait(void **state)
{
    (void)state;
    hwloc_bitmap_t taken = pin_set_parse("0-1", NULL);
    load.taken = taken;
    struct claim *avoiding = submit(1, 1);
    assert_cpus(avoiding, "2");
    assert_false(avoiding->shared);
    assert_false(arrive(1, 2, PIN_WHEN_FULL_WAIT)->granted);
    struct claim *sharing = submit(1, 2);
    assert_cpus(sharing, "0,3");
    assert_true(sharing->shared);
    assert_false(submit(1, 2)->granted); /* now Pin's own jobs are in the way */
    hwloc_bitmap_free(taken);
}

static struct claim *take_slot(const char *sweep, size_t nranks)
{
    return arrive_for(sweep, 1, nranks, PIN_WHEN_FULL_WAIT);
}

static bool gives_way(const struct claim *slot)
{
    return queue_wants_cores_of(&ledger, slot, &load);
}

static void a_sweep_gives_way_to_a_later_job_and_then_grows_again(void **state)
{
    (void)state;
    struct claim *slots[5];
    for (size_t i = 0; i < PIN_COUNT(slots); i++)
        slots[i] = take_slot("a", 1);
    assert_false(gives_way(slots[0]));
    struct claim *job = submit(1, 2);
    for (size_t i = 0; i < 2; i++) {
        assert_true(gives_way(slots[i]));
        finish(slots[i]);
    }
    assert_true(job->granted && !slots[4]->granted && !gives_way(slots[2]));
    finish(job);
    assert_true(slots[4]->granted);
}

static void a_sweep_keeps_what_would_not_let_the_waiter_run(void **state)
{
    (void)state;
    struct claim *other = submit(2, 2), *slot = take_slot("a", 1);
    submit(1, 4);
    assert_false(gives_way(slot));
    finish(other);
    assert_true(gives_way(slot));
}

static void a_sweep_takes_a_noisy_core_last(void **state)
{
    (void)state;
    static const struct pin_penalty penalties[4] = {[1].noise = 2};
    static const char *const order[] = {"0", "2", "3", "1"};
    load.penalties = penalties;
    for (size_t i = 0; i < PIN_COUNT(order); i++)
        assert_cpus(arrive_for("sweep", 1, 1, PIN_WHEN_FULL_WAIT), order[i]);
}

static void two_sweeps_even_out(void **state)
{
    (void)state;
    struct claim *slots[5];
    for (size_t i = 0; i < PIN_COUNT(slots); i++)
        slots[i] = take_slot("a", 1);
    for (size_t i = 0; i < 2; i++) {
        struct claim *theirs = take_slot("b", 1);
        assert_true(gives_way(slots[i]));
        finish(slots[i]);
        assert_true(theirs->granted);
    }
    take_slot("b", 1);
    assert_false(gives_way(slots[2]));
}

static int set_up(void **state)
{
    (void)state;
    load = (struct load){0};
    topo = pin_topo_load("core:4 pu:1", NULL);
    return ledger_init(&ledger, topo, NULL);
}

static int tear_down(void **state)
{
    (void)state;
    ledger_clear(&ledger);
    pin_topo_free(topo);
    return 0;
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_job_that_fits_runs_past_a_waiter),
        TEST(freed_cores_are_kept_for_a_minute),
        TEST(two_loops_of_long_jobs_pass_a_wide_one_once),
        TEST(behind_an_earlier_job_cores_idle_for_one_minute_and_the_passes_are_bounded),
        TEST(a_waiter_that_keeps_few_cores_does_not_let_its_users_next_starve),
        TEST(a_node_that_has_idled_too_much_keeps_nothing_until_it_has_made_that_up),
        TEST(the_overdue_jobs_of_one_user_take_turns_with_another_users),
        TEST(a_waiter_that_gives_up_frees_what_was_kept),
        TEST(users_take_turns),
        TEST(sharing_takes_the_least_held_cores),
        TEST(jobs_that_share_neither_wait_nor_starve_a_waiter),
        TEST(a_job_that_was_told_to_wait_also_waits_for_a_trespasser),
        TEST(a_spawned_world_is_refused_where_its_parent_fills_the_cap),
        TEST(sharing_goes_on_beside_a_job_that_the_waiter_waits_for),
        TEST(foreign_load_is_avoided_then_shared_unless_told_to_wait),
        TEST(a_sweep_gives_way_to_a_later_job_and_then_grows_again),
        TEST(a_sweep_keeps_what_would_not_let_the_waiter_run),
        TEST(a_sweep_takes_a_noisy_core_last),
        TEST(two_sweeps_even_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
