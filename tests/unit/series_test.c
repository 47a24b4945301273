/* A user's hours over time stay bounded, and keep their sum. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "daemon/accounts/series.h"

#define HOUR ((int64_t)3600000)

static struct series series;

static void hold(int64_t cores, int64_t milliseconds)
{
    struct sample sample = series_last(&series);
    sample.date += milliseconds;
    sample.totals[TOTAL_CORE_MS] += cores * milliseconds;
    series_add(&series, sample);
}

static int64_t held_in_last(int64_t milliseconds)
{
    struct sample last = series_last(&series);
    return last.totals[TOTAL_CORE_MS] -
           series_total_at(&series, TOTAL_CORE_MS, last.date - milliseconds);
}

static void a_year_of_hourly_jobs_is_within_a_percent_at_any_time(void **state)
{
    (void)state;
    series.count = 0;
    hold(0, 0);
    for (int hour = 0; hour < 8760; hour++) {
        hold(8, HOUR / 2);
        hold(0, HOUR / 2);
    }
    assert_int_equal(held_in_last(8760 * HOUR), 4 * HOUR * 8760);
    for (int64_t hours = 1; hours < 8760; hours += 7)
        assert_in_range(held_in_last(hours * HOUR), 4 * hours * HOUR * 99 / 100,
                        4 * hours * HOUR * 101 / 100);
}

static void a_flood_of_short_jobs_does_not_hide_when_a_long_one_ran(void **state)
{
    (void)state;
    series.count = 0;
    hold(0, 0);
    hold(0, 1000 * HOUR);
    hold(64, 10 * HOUR);
    hold(0, 10 * HOUR);
    for (int i = 0; i < 50000; i++) {
        hold(1, 2);
        hold(0, 2);
    }
    assert_in_range(held_in_last(21 * HOUR), 640 * HOUR, 641 * HOUR);
    assert_in_range(held_in_last(9 * HOUR), 0, HOUR);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_year_of_hourly_jobs_is_within_a_percent_at_any_time),
        cmocka_unit_test(a_flood_of_short_jobs_does_not_hide_when_a_long_one_ran),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
