/* Timers, on libevent's clock. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "launcher/util/loop.h"

enum { WORK_MS = 100, DELAY_MS = 100 };

struct trial {
    struct event *second, *bystander;
    int64_t started, fired;
};

static void work_then_start(void *context)
{
    struct trial *trial = context;
    for (int64_t end = pin_now() + WORK_MS; pin_now() < end;)
        continue;
    trial->started = pin_now();
    timer_start(trial->second, DELAY_MS);
    timer_start(trial->bystander, 0); /* wakes the loop */
}

static void note_the_time(void *context)
{
    struct trial *trial = context;
    trial->fired = pin_now();
}

static void do_nothing(void *context)
{
    struct trial *trial = context;
    (void)trial;
}

static void a_timer_started_late_in_a_callback_is_not_early(void **state)
{
    (void)state;
    struct event_base *base = event_base_new();
    struct trial trial = {.second = timer_new(base, note_the_time, &trial),
                          .bystander = timer_new(base, do_nothing, &trial)};
    struct event *first = timer_new(base, work_then_start, &trial);
    timer_start(first, 0);
    event_base_dispatch(base);
    assert_true(trial.fired - trial.started >= DELAY_MS / 2);
    event_drop(&first);
    event_drop(&trial.second);
    event_drop(&trial.bystander);
    event_base_free(base);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_timer_started_late_in_a_callback_is_not_early),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
