/* The state machine of a job's end. */

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#include "launcher/head/ending_state.h"

enum { START = 1000, KILL_AFTER = 30000 };

static struct ending_state running(void)
{
    struct ending_state state = {0};
    ending_state_launch(&state);
    return state;
}

static void a_failed_rank_brings_sigterm_after_half_a_second_and_then_sigkill(void **unused)
{
    (void)unused;
    struct ending_state state = running();
    struct ending_step step = ending_state_fail(&state, FAILURE_OF_RANK, 3, START);
    assert_true(step.signal == 0 && step.notice == NOTICE_FAILURE);
    assert_int_equal(ending_state_tick(&state, START + 499).signal, 0);
    assert_int_equal(ending_state_tick(&state, START + 500).signal, SIGTERM);
    assert_int_equal(ending_state_fail(&state, FAILURE_OF_RANK, 143, START + 501).notice,
                     NOTICE_NONE);
    assert_int_equal(ending_state_tick(&state, START + 2999).signal, 0);
    assert_int_equal(ending_state_tick(&state, START + 3000).signal, SIGKILL);
    assert_int_equal(ending_state_tick(&state, START + 8000).notice, NOTICE_SILENT_HOSTS);
    assert_true(state.stage == STAGE_OVER && state.status == 3);
}

static void a_tolerated_failure_gives_the_status_and_ends_no_rank(void **unused)
{
    (void)unused;
    struct ending_state state = running();
    assert_int_equal(ending_state_fail(&state, FAILURE_TOLERATED, 1, START).signal, 0);
    assert_true(state.stage == STAGE_RUNNING && state.deadline == 0);
    struct ending_step step = ending_state_fail(&state, FAILURE_ON_PURPOSE, 7, START);
    assert_true(step.signal == SIGTERM && step.notice == NOTICE_FAILURE && state.status == 1);
}

static void a_second_signal_does_not_put_off_the_killing(void **unused)
{
    (void)unused;
    struct ending_state state = running();
    assert_int_equal(ending_state_interrupt(&state, SIGINT, KILL_AFTER, START).signal, SIGINT);
    assert_int_equal(ending_state_interrupt(&state, SIGTERM, KILL_AFTER, 9000).signal, SIGTERM);
    assert_true(state.deadline == START + KILL_AFTER && !state.has_failed);
}

static void output_is_dropped_only_by_a_second_signal(void **unused)
{
    (void)unused;
    struct ending_state state = running();
    ending_state_complete(&state, START);
    assert_int_equal(ending_state_interrupt(&state, SIGTERM, KILL_AFTER, START).notice,
                     NOTICE_SLOW_READER);
    assert_true(state.stage == STAGE_OVER && state.status == 0);
    assert_int_equal(ending_state_interrupt(&state, SIGINT, KILL_AFTER, START).notice,
                     NOTICE_OUTPUT_DROPPED);
    assert_true(state.stage == STAGE_ABANDONED && state.status == 130);
}

static struct ending_step take_any_event(struct ending_state *state, int64_t now, unsigned *seed)
{
    switch (rand_r(seed) % 8) {
    case 0:
        return ending_state_fail(state, (enum failure)(rand_r(seed) % (FAILURE_TOLERATED + 1)),
                                 1 + rand_r(seed) % 100, now);
    case 1:
        return ending_state_interrupt(state, rand_r(seed) % 2 ? SIGINT : SIGTERM, KILL_AFTER, now);
    case 2:
        if (rand_r(seed) % 4 == 0)
            ending_state_complete(state, now);
        return (struct ending_step){0};
    case 3:
        return rand_r(seed) % 4 ? (struct ending_step){0} : ending_state_kill(state, now);
    default:
        return ending_state_tick(state, now);
    }
}

static void check_step(const struct ending_state *before, const struct ending_state *after,
                       struct ending_step step)
{
    assert_true(after->stage >= before->stage);
    assert_true(!before->has_failed || after->status == before->status);
    assert_true(after->has_failed == (after->status != 0));
    assert_true(step.signal == 0 || before->stage < STAGE_KILLED);
    bool is_ending = after->stage > STAGE_RUNNING && after->stage < STAGE_OVER;
    assert_true(!is_ending || after->deadline > 0);
    bool has_abandoned = after->stage == STAGE_ABANDONED && before->stage != STAGE_ABANDONED;
    assert_true(has_abandoned == (step.notice == NOTICE_OUTPUT_DROPPED));
    assert_true(!has_abandoned || before->interrupt || before->stage == STAGE_BEFORE_LAUNCH);
}

static void after_any_events_the_first_status_stands_and_time_alone_ends_the_job(void **unused)
{
    (void)unused;
    for (unsigned round = 0; round < 20000; round++) {
        unsigned seed = round;
        struct ending_state state = round % 8 ? running() : (struct ending_state){0};
        int64_t now = START;
        for (int left = rand_r(&seed) % 12; left > 0; left--) {
            struct ending_state before = state;
            now += rand_r(&seed) % 2000;
            struct ending_step step = take_any_event(&state, now, &seed);
            check_step(&before, &state, step);
        }
        for (int ticks = 0; ticks < 3 && state.deadline; ticks++)
            ending_state_tick(&state, state.deadline);
        assert_true(state.stage <= STAGE_RUNNING || state.stage >= STAGE_OVER);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_failed_rank_brings_sigterm_after_half_a_second_and_then_sigkill),
        cmocka_unit_test(a_tolerated_failure_gives_the_status_and_ends_no_rank),
        cmocka_unit_test(a_second_signal_does_not_put_off_the_killing),
        cmocka_unit_test(output_is_dropped_only_by_a_second_signal),
        cmocka_unit_test(after_any_events_the_first_status_stands_and_time_alone_ends_the_job),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
