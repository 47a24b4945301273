/* Finding a busy pinned thread among thousands that sleep, in a real process. */
#include <pthread.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "libpin/sys/procscan.h"
#include "tests/unit/place_fixture.h"

enum { SLEEPERS = 2000, STACK_BYTES = 1 << 17, TICK_MICROSECONDS = 2000, NOTICED_NS = 10000000 };

/* To the child's first thread, and to whichever of its sleepers reads it. */
static int to_first[2], to_sleeper[2], from_child[2];
static pid_t child;
static struct pin_procscan scan;

static void say_id(void)
{
    pid_t id = (pid_t)syscall(SYS_gettid);
    if (write(from_child[1], &id, sizeof id) < 0)
        _exit(EXIT_FAILURE);
}

static void *spin(void *unused)
{
    say_id();
    for (volatile bool spins = true; spins;)
        continue;
    return unused;
}

static void *sleep_until_told(void *unused)
{
    return read(to_sleeper[0], &(char){0}, 1) == 1 ? spin(unused) : NULL;
}

static void *sleep_for_ever(void *unused)
{
    pause();
    return unused;
}

static void *tick(void *unused)
{
    while (usleep(TICK_MICROSECONDS) == 0)
        continue;
    return unused;
}

static void start_thread(void *(*work)(void *))
{
    pthread_t thread;
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    if (pthread_create(&thread, &small, work, NULL) != 0)
        _exit(EXIT_FAILURE);
}

static void be_child(void)
{
    close(to_first[1]);
    start_thread(tick);
    for (int i = 0; i < SLEEPERS; i++)
        start_thread(i == SLEEPERS / 2 ? sleep_until_told : sleep_for_ever);
    say_id();
    while (read(to_first[0], &(char){0}, 1) == 1)
        start_thread(spin);
    _exit(EXIT_SUCCESS);
}

static pid_t hear_id(void)
{
    pid_t id;
    assert_int_equal(read(from_child[0], &id, sizeof id), sizeof id);
    return id;
}

static pid_t tell(const int ends[2])
{
    assert_int_equal(write(ends[1], "", 1), 1);
    return hear_id();
}

static void let_run(pid_t id)
{
    int64_t from = pin_proc_clocks(id).running;
    while (pin_proc_clocks(id).running < from + NOTICED_NS)
        usleep(1000);
}

static const struct pin_process *look(int64_t now)
{
    assert_int_equal(pin_procscan_update(&scan, now, NULL), 0);
    return pin_procscan_find(&scan, child);
}

static const struct pin_pinned_thread *find(const struct pin_process *process, pid_t id)
{
    for (size_t i = 0; i < process->npinned; i++) {
        if (process->pinned[i].id == id)
            return &process->pinned[i];
    }
    fail_msg("thread %d is not listed", id);
    abort();
}

/* Returns the time of the last look. They seem a minute apart, so no history is used. */
static int64_t look_until_all_sleep(void)
{
    int64_t now = 1;
    for (int looks = 0; look(now += 60000)->npinned > 2; looks++)
        assert_true(looks < 1000);
    return now;
}

static bool is_another(const struct pin_process *process, hwloc_const_bitmap_t mask, void *context)
{
    (void)mask, (void)context;
    return process->pid != child;
}

static int set_up(void **state)
{
    if (pipe(to_first) < 0 || pipe(to_sleeper) < 0 || pipe(from_child) < 0 || (child = fork()) < 0)
        return -1;
    if (child == 0)
        be_child();
    hear_id();
    *state = set_from("0-9999"); /* on which every thread is pinned */
    scan = (struct pin_procscan){.machine = *state, .is_exempt = is_another};
    return 0;
}

static int tear_down(void **state)
{
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    pin_procscan_clear(&scan);
    hwloc_bitmap_free(*state);
    return 0;
}

TEST(of_many_sleeping_threads_only_the_first_and_the_ticking_one_are_read)
{
    int64_t now = look_until_all_sleep();
    const struct pin_process *process = look(now + 1);
    assert_int_equal(process->sleepers.count, SLEEPERS + 2);
    assert_in_range(process->sleepers.nwatched, 1, 2);
    assert_int_equal(process->pinned->id, child);
}

TEST(a_thread_that_turns_busy_among_sleepers_is_seen_at_the_next_look_and_all_later)
{
    int64_t now = look_until_all_sleep();
    pid_t id = tell(to_sleeper);
    let_run(id);
    assert_true(find(look(now + 2), id)->busy);
    for (int i = 0; i < 20; i++) /* between some of which its clocks stand still */
        assert_true(find(look(now += 60000), id)->busy);
}

TEST(a_busy_thread_among_sleepers_is_seen_once_it_is_pinned)
{
    hwloc_bitmap_t own = hwloc_bitmap_alloc();
    assert_int_equal(pin_affinity_get(0, own), 0);
    hwloc_const_bitmap_t wider = scan.machine;
    scan.machine = own;
    pid_t id = tell(to_sleeper);
    assert_int_equal(look(60000)->npinned, 0);
    scan.machine = wider;
    let_run(id);
    assert_true(find(look(120000), id)->busy);
    hwloc_bitmap_free(own);
}

static pid_t make_last_seem_to_have_waited(const struct pin_sleepers *sleepers)
{
    struct pin_known_thread *sleeper = &sleepers->threads[sleepers->count - 1];
    sleeper->clocks.waiting -= 60000000000;
    return sleeper->id;
}

TEST(a_sleeper_that_has_waited_for_its_cpu_since_the_last_look_is_busy)
{
    int64_t now = look_until_all_sleep();
    tell(to_first); /* with one more thread, all are read */
    const struct pin_sleepers *sleepers = &look(++now)->sleepers;
    pid_t id = make_last_seem_to_have_waited(sleepers);
    tell(to_first);
    assert_int_equal(find(look(now + 4000), id)->percent, 100);
}

TEST(a_sleeper_that_once_waited_long_for_its_cpu_is_not_busy)
{
    int64_t now = look_until_all_sleep();
    const struct pin_sleepers *sleepers;
    while ((sleepers = &look(++now)->sleepers)->are_all_read)
        usleep(TICK_MICROSECONDS);
    pid_t id = make_last_seem_to_have_waited(sleepers);
    tell(to_first);
    assert_false(find(look(now + 4000), id)->busy);
}

/* Delays the look at this process, and keeps it runnable for a small part of that time. */
static bool is_another_slowly(const struct pin_process *process, hwloc_const_bitmap_t mask,
                              void *context)
{
    (void)mask;
    if (process->pid != getpid() || !*(bool *)context)
        return process->pid != getpid();
    int64_t began = pin_now(), from = pin_proc_runnable(getpid());
    while (pin_proc_runnable(getpid()) < from + 2 * NOTICED_NS)
        continue;
    while (pin_now() - began < (pin_proc_runnable(getpid()) - from) / 250000)
        usleep(200000);
    return false;
}

TEST(a_slow_look_after_a_quick_one_makes_no_thread_seem_busier)
{
    static bool is_slow;
    scan.is_exempt = is_another_slowly;
    scan.context = &is_slow;
    look(pin_now());
    look(pin_now());
    is_slow = true;
    look(pin_now());
    assert_in_range(pin_procscan_find(&scan, getpid())->pinned->percent, 1, PIN_BUSY_PERCENT - 1);
}

TEST(a_busy_thread_that_has_just_started_among_sleepers_is_seen)
{
    int64_t now = look_until_all_sleep();
    pid_t id = tell(to_first);
    assert_true(find(look(now + 1), id)->busy);
}

TEST(a_busy_thread_among_sleepers_is_seen_at_the_first_look)
{
    pid_t id = tell(to_sleeper);
    assert_true(find(look(pin_now()), id)->busy);
}

TEST(a_busy_process_that_has_just_started_is_seen_and_one_that_has_ended_is_not)
{
    int64_t now = look_until_all_sleep();
    for (int i = 0; i < 20; i++) {
        kill(child, SIGKILL);
        waitpid(child, NULL, 0);
        pid_t ended = child;
        if ((child = fork()) == 0)
            spin(NULL);
        assert_int_equal(hear_id(), child);
        assert_true(find(look(++now), child)->busy);
        const struct pin_process *gone = pin_procscan_find(&scan, ended);
        assert_true(!gone || gone->npinned == 0);
        for (size_t p = 1; p < scan.nprocesses; p++)
            assert_true(scan.processes[p - 1].pid < scan.processes[p].pid);
    }
}

#define WITH_CHILD(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    alarm(120); /* in case a child fails */
    const struct CMUnitTest tests[] = {
        WITH_CHILD(of_many_sleeping_threads_only_the_first_and_the_ticking_one_are_read),
        WITH_CHILD(a_thread_that_turns_busy_among_sleepers_is_seen_at_the_next_look_and_all_later),
        WITH_CHILD(a_busy_thread_among_sleepers_is_seen_once_it_is_pinned),
        WITH_CHILD(a_sleeper_that_has_waited_for_its_cpu_since_the_last_look_is_busy),
        WITH_CHILD(a_sleeper_that_once_waited_long_for_its_cpu_is_not_busy),
        WITH_CHILD(a_slow_look_after_a_quick_one_makes_no_thread_seem_busier),
        WITH_CHILD(a_busy_thread_that_has_just_started_among_sleepers_is_seen),
        WITH_CHILD(a_busy_process_that_has_just_started_is_seen_and_one_that_has_ended_is_not),
        WITH_CHILD(a_busy_thread_among_sleepers_is_seen_at_the_first_look),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
