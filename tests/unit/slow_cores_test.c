/* Which cores a sweep calls slow, on simulated sweeps. */
#include <stdlib.h>

#include "launcher/sweep/slow_cores.h"
#include "tests/unit/place_fixture.h"

enum { MOST_CORES = 64, NO_CORE = -1 };

typedef int64_t task_time(size_t number);

static int64_t alike(size_t number)
{
    return 1000 + (int64_t)(number * 37 % 100);
}

static int64_t uniform(size_t number)
{
    (void)number;
    return 100 + random() % 2000;
}

static int64_t heavy_tailed(size_t number)
{
    (void)number;
    return 100000 / (1 + random() % 1000);
}

static int64_t short_or_long(size_t number)
{
    (void)number;
    return random() % 2 ? 100 : 3000;
}

static int64_t growing(size_t number)
{
    return (int64_t)(100 + number * number);
}

static int64_t every_fourth_long(size_t number)
{
    return number % 4 == 1 ? 2999 : 1000;
}

/* Each core takes the next task when it is free. The caller frees the warning, if there is one. */
static char *simulate(int ncores, size_t ntasks, task_time *time, int slow_core, int percent)
{
    struct slow_cores cores = {0};
    struct timed_task tasks[MOST_CORES] = {{0}};
    int64_t ends[MOST_CORES] = {0};
    for (size_t number = 1; number <= ntasks + (size_t)ncores; number++) {
        int core = 0;
        for (int other = 1; other < ncores; other++)
            core = ends[other] < ends[core] ? other : core;
        char cpus[16];
        snprintf(cpus, sizeof cpus, "%d", core);
        if (tasks[core].number)
            slow_cores_add(&cores, &tasks[core]);
        int64_t elapsed = time(number) * (core == slow_core ? percent : 100) / 100;
        free((char *)tasks[core].cpus);
        tasks[core] = (struct timed_task){number, 0, xstrdup(cpus), elapsed, -1};
        ends[core] = number <= ntasks ? ends[core] + elapsed : INT64_MAX;
    }
    char *warning = slow_cores_describe(&cores, 0, "n1");
    for (int core = 0; core < ncores; core++)
        free((char *)tasks[core].cpus);
    slow_cores_clear(&cores);
    return warning;
}

static void expect(char *warning, const char *part)
{
    assert_says(warning ?: "no warning", part);
    free(warning);
}

TEST(tasks_that_merely_differ_hardly_ever_make_a_core_slow)
{
    task_time *const times[] = {alike,         uniform, heavy_tailed,
                                short_or_long, growing, every_fourth_long};
    size_t nsweeps = 0, nwarnings = 0;
    for (size_t i = 0; i < PIN_COUNT(times); i++) {
        for (int ncores = 1; ncores <= MOST_CORES; ncores += 1 + ncores / 4) {
            for (size_t each = 1; each <= 40; each++, nsweeps++) {
                char *warning = simulate(ncores, each * (size_t)ncores, times[i], NO_CORE, 0);
                nwarnings += warning != NULL;
                free(warning);
            }
        }
    }
    assert_in_range(nwarnings, 0, nsweeps / 1000);
}

TEST(a_core_whose_tasks_take_longer_is_named)
{
    expect(simulate(12, 120, alike, 3, 140), "on CPU 3 of n1: they took 1.4 times as long");
    expect(simulate(12, 140, alike, 0, 300), "on CPU 0 of n1");
    expect(simulate(2, 200, alike, 1, 1000), "on CPU 1 of n1");
    expect(simulate(12, 2000, uniform, 7, 1000), "--exclude-cpus 7");
    expect(simulate(12, 400, alike, 3, 105), "no warning");
}

TEST(lost_time_names_a_core_after_one_task_unless_all_cores_lose_it)
{
    struct slow_cores cores = {0};
    slow_cores_add(&cores, &(struct timed_task){1, 1, "0,4", 9000, 2700});
    expect(slow_cores_describe(&cores, 1, "n2"), "no warning");
    slow_cores_add(&cores, &(struct timed_task){2, 1, "1,5", 20000, 100});
    expect(slow_cores_describe(&cores, 0, "n1"), "no warning");
    expect(slow_cores_describe(&cores, 1, "n2"),
           "CPUs 0,4 of n2: other work or interrupts took 30 %");
    slow_cores_add(&cores, &(struct timed_task){3, 1, "1,5", 20000, 10000});
    expect(slow_cores_describe(&cores, 1, "n2"), "no warning");
    slow_cores_clear(&cores);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tasks_that_merely_differ_hardly_ever_make_a_core_slow),
        cmocka_unit_test(a_core_whose_tasks_take_longer_is_named),
        cmocka_unit_test(lost_time_names_a_core_after_one_task_unless_all_cores_lose_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
