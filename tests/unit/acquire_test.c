/* The state machine that claims cores on several hosts. simulation_test.c joins it to real queues.
 */

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "launcher/head/acquire_state.h"

enum { MOST_HOSTS = 3, START = 1000 };

static struct acquire_state state;
static struct {
    int64_t overdue;
    bool obstructed, released;
} told[MOST_HOSTS];

static void claim(void *context, size_t position)
{
    (void)context;
    told[position].overdue = state.overdue;
    told[position].obstructed = state.obstructed;
}

static void release(void *context, size_t position)
{
    (void)context;
    told[position].released = true;
}

static void submit(size_t nhosts, int64_t wait_timeout, int64_t share_after)
{
    state = (struct acquire_state){nhosts, PIN_WHEN_FULL_WAIT, wait_timeout, share_after,
                                   claim,  .release = release};
    acquire_state_start(&state);
}

static bool grants(size_t position)
{
    return acquire_state_granted(&state, position, state.claims[position].attempt, START);
}

static bool advises(size_t position, struct queue_advice advice)
{
    return acquire_state_waiting(&state, position, state.claims[position].attempt, advice, START);
}

static bool is_full(size_t position)
{
    return advises(position, (struct queue_advice){0});
}

/* One letter a host. */
static const char *stages(void)
{
    static char text[MOST_HOSTS + 1];
    for (size_t position = 0; position < state.nhosts; position++)
        text[position] = "-awgs"[state.claims[position].stage];
    text[state.nhosts] = '\0';
    return text;
}

static void wait_at_the_second_of_two(void)
{
    submit(2, NO_LIMIT, NO_LIMIT);
    assert_true(grants(0) && is_full(1));
    acquire_state_tick(&state, START + ACQUIRE_HOLD_EARLIER_MS);
    assert_string_equal(stages(), "sw");
}

static void a_job_that_waits_gives_later_hosts_back_first_and_stands_by_there(void **unused)
{
    (void)unused;
    submit(3, NO_LIMIT, NO_LIMIT);
    assert_true(grants(0) && grants(2));
    assert_int_equal(acquire_state_deadline(&state), 0); /* a slow answer is no wait */
    assert_true(is_full(1));
    uint32_t old_attempt = state.claims[2].attempt;
    acquire_state_tick(&state, acquire_state_deadline(&state));
    assert_string_equal(stages(), "gws");
    acquire_state_tick(&state, acquire_state_deadline(&state));
    assert_string_equal(stages(), "sws");
    assert_false(is_full(0)); /* that is no reason to wait */

    assert_true(grants(1));
    assert_string_equal(stages(), "aga");
    assert_false(acquire_state_granted(&state, 2, old_attempt, START));
    assert_true(grants(0) && grants(2));
    assert_true(state.phase == ACQUIRE_GRANTED && acquire_state_deadline(&state) == 0);
}

static void a_host_that_cannot_let_it_stand_by_is_released_and_asked_again(void **unused)
{
    (void)unused;
    wait_at_the_second_of_two();
    assert_false(grants(0));
    assert_true(told[0].released);
    assert_true(grants(1) && grants(0) && state.phase == ACQUIRE_GRANTED);
}

static void a_grant_that_an_agent_has_given_back_no_longer_counts(void **unused)
{
    (void)unused;
    submit(2, NO_LIMIT, NO_LIMIT);
    assert_true(grants(0) && is_full(0) && grants(1));
    assert_string_equal(stages(), "wg");
}

static void all_hosts_hear_the_latest_time_at_which_it_became_overdue(void **unused)
{
    (void)unused;
    wait_at_the_second_of_two();
    advises(1, (struct queue_advice){.overdue = 5});
    assert_int_equal(told[0].overdue, 5);
    advises(0, (struct queue_advice){.overdue = 7});
    assert_int_equal(told[1].overdue, 7);
    assert_string_equal(stages(), "sw");
}

static void it_is_overdue_early_only_if_it_is_ready_on_all_hosts(void **unused)
{
    (void)unused;
    wait_at_the_second_of_two();
    advises(0, (struct queue_advice){.passed = true, .ready = true});
    assert_int_equal(state.overdue, 0);
    advises(1, (struct queue_advice){.ready = true});
    assert_true(told[0].overdue > 0 && told[1].overdue > 0);
}

static void other_hosts_hear_while_it_is_obstructed_on_one(void **unused)
{
    (void)unused;
    wait_at_the_second_of_two();
    advises(1, (struct queue_advice){.obstructed = true});
    assert_true(told[0].obstructed);
    grants(1);
    assert_false(told[0].obstructed);
}

static void sharing_and_the_time_limit_count_from_the_first_wait(void **unused)
{
    (void)unused;
    submit(1, 20000, 10000);
    assert_int_equal(acquire_state_deadline(&state), 0);
    is_full(0);
    acquire_state_waiting(&state, 0, 1, (struct queue_advice){0}, START + 5000);
    acquire_state_tick(&state, START + 9999);
    assert_int_equal(state.when_full, PIN_WHEN_FULL_WAIT);
    acquire_state_tick(&state, START + 10000);
    assert_true(state.when_full == PIN_WHEN_FULL_SHARE && state.claims[0].attempt == 2);
    acquire_state_tick(&state, START + 20000);
    assert_int_equal(state.phase, ACQUIRE_TIMED_OUT);
    assert_false(grants(0));
}

static int tear_down(void **unused)
{
    (void)unused;
    free(state.claims);
    return 0;
}

int main(void)
{
#define TEST(name) cmocka_unit_test_teardown(name, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(a_job_that_waits_gives_later_hosts_back_first_and_stands_by_there),
        TEST(a_host_that_cannot_let_it_stand_by_is_released_and_asked_again),
        TEST(a_grant_that_an_agent_has_given_back_no_longer_counts),
        TEST(all_hosts_hear_the_latest_time_at_which_it_became_overdue),
        TEST(it_is_overdue_early_only_if_it_is_ready_on_all_hosts),
        TEST(other_hosts_hear_while_it_is_obstructed_on_one),
        TEST(sharing_and_the_time_limit_count_from_the_first_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
