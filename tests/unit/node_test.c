/* The daemon less its socket, against a model: jobs claim, end and die at random while the daemon
 * is restarted from what it stored. The model believes only what the jobs were told. */
#include <fcntl.h>
#include <ftw.h>
#include <poll.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmocka.h>

#include "daemon/requests/handlers.h"
#include "libpin/sys/locks.h"

enum { CORES = 12, JOBS = 24, SEEDS = 20, STEPS = 300 };

struct job {
    char key[PIN_KEY_SIZE]; /* empty: this slot has no job */
    size_t ncores;
    const char *when_full; /* or NULL */
    int fds[PIN_CLAIM_FDS];
    int notify_fd;
    hwloc_bitmap_t cpus; /* NULL while it waits */
};

static struct {
    char path[32];
    int dir;
    struct event_base *base;
    struct node node;
    struct job jobs[JOBS];
    bool yields; /* what the next request says */
    unsigned short seed[3];
} world;

static size_t below(size_t limit)
{
    return (size_t)nrand48(world.seed) % limit;
}

/* What the daemon's loop does before it gets to the next request. */
static void settle(void)
{
    assert_true(event_base_loop(world.base, EVLOOP_NONBLOCK) >= 0);
}

static void start_daemon(void)
{
    struct pin_error err;
    struct pin_topo *topo = pin_topo_load("package:2 numa:1 l3:1 core:6 pu:2", &err);
    assert_non_null(topo);
    assert_int_equal(node_init(&world.node, world.base, topo,
                               &(struct config){.private_locks = true}, world.dir, &err),
                     0);
}

static void restart_daemon(void)
{
    node_clear(&world.node);
    start_daemon();
}

static json_object *send_line(const char *line, struct exchange *exchange)
{
    settle();
    exchange->peer = (struct ucred){.pid = getpid(), .uid = geteuid()};
    exchange->fds[0] = exchange->fds[1] = -1;
    json_object *reply = dispatch_request(&world.node, line, strlen(line), exchange);
    assert_non_null(reply);
    return reply;
}

static void let_go(struct job *job)
{
    pin_close(&job->fds[PIN_FD_LOCKS]);
    pin_close(&job->fds[PIN_FD_LIFELINE]);
    pin_close(&job->notify_fd);
}

static void believe(struct job *job, json_object *reply)
{
    assert_null(pin_get(reply, "error"));
    json_object *placement = pin_get(reply, "placement");
    if (!placement) {
        assert_null(job->cpus);
        return;
    }
    hwloc_bitmap_t cpus = pin_get_set(placement, "cpus", NULL);
    assert_int_equal(hwloc_bitmap_weight(cpus), 2 * job->ncores);
    assert_true(!job->cpus || hwloc_bitmap_isequal(job->cpus, cpus));
    hwloc_bitmap_free(job->cpus);
    job->cpus = NULL;
    for (size_t i = 0; i < JOBS; i++)
        assert_false(world.jobs[i].cpus && hwloc_bitmap_intersects(world.jobs[i].cpus, cpus));
    job->cpus = cpus;
}

static void ask(struct job *job)
{
    struct pin_request request = {.groups = &(struct pin_group){.nranks = 1, .width = job->ncores},
                                  .ngroups = 1,
                                  .yields = world.yields};
    json_object *ranks = json_object_new_array();
    pin_json_append(&ranks, pin_json_int(0));
    json_object *message = PIN_REQUEST("claim", {"key", pin_json_text(job->key)}, {"ranks", ranks},
                                       {"request", pin_request_to_json(&request)});
    if (job->when_full)
        pin_json_put(&message, "when_full", pin_json_text(job->when_full));
    int connection[2];
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, connection), 0);
    struct exchange exchange = {.connection = connection[1]};
    pin_close(&job->fds[PIN_FD_LOCKS]); /* one that asks again has never got them */
    json_object *reply = send_line(pin_json_line(message), &exchange);
    close(connection[1]);
    let_go(job);
    memcpy(job->fds, exchange.fds, sizeof job->fds);
    job->notify_fd = connection[0];
    believe(job, reply);
    json_object_put(reply);
    json_object_put(message);
}

static void arrive(struct job *job, size_t ncores)
{
    *job = (struct job){.ncores = ncores, .fds = {-1, -1}, .notify_fd = -1};
    pin_random_token(job->key, sizeof job->key);
    ask(job);
}

static void leave(struct job *job)
{
    if (*job->key)
        let_go(job);
    hwloc_bitmap_free(job->cpus);
    *job = (struct job){0};
}

/* As real waiters do: only when the daemon closes their connection. */
static void answer_doorbells(void)
{
    settle();
    for (struct job *job = world.jobs; job < world.jobs + JOBS; job++) {
        if (*job->key && !job->cpus && poll(&(struct pollfd){job->notify_fd, POLLIN, 0}, 1, 0) > 0)
            ask(job);
    }
}

static size_t count_jobs(bool running)
{
    size_t count = 0;
    for (size_t i = 0; i < JOBS; i++)
        count += *world.jobs[i].key && (world.jobs[i].cpus != NULL) == running;
    return count;
}

static void take_random_step(void)
{
    struct job *job = &world.jobs[below(JOBS)];
    size_t choice = below(20);
    if (choice == 0)
        restart_daemon();
    else if (choice < 5)
        answer_doorbells();
    else if (!*job->key)
        arrive(job, 1 + below(below(4) ? 3 : CORES));
    else if (choice < 8)
        ask(job); /* the reply was lost */
    else if (job->cpus || choice < 12)
        leave(job);
}

/* With no new arrivals everyone gets a turn, and nothing stays behind. */
static void run_dry(void)
{
    for (answer_doorbells(); count_jobs(true) > 0; answer_doorbells()) {
        for (size_t i = 0; i < JOBS; i++) {
            if (world.jobs[i].cpus)
                leave(&world.jobs[i]);
        }
    }
    assert_int_equal(count_jobs(false), 0);
    assert_true(node_is_empty(&world.node));
    assert_int_equal(unlinkat(world.dir, "claims", AT_REMOVEDIR), 0);
    restart_daemon();
}

static void no_core_ever_has_two_owners(void **state)
{
    (void)state;
    for (int seed = 0; seed < SEEDS; seed++) {
        memcpy(world.seed, (unsigned short[]){(unsigned short)seed, 1, 2}, sizeof world.seed);
        for (int step = 0; step < STEPS; step++)
            take_random_step();
        run_dry();
    }
}

/* Each short job is replaced the moment it ends, by one that would fit into its cores. */
static void short_jobs_do_not_starve_a_waiter(void **state)
{
    (void)state;
    for (int seed = 0; seed < SEEDS; seed++) {
        memcpy(world.seed, (unsigned short[]){(unsigned short)seed, 3, 4}, sizeof world.seed);
        struct job *large = &world.jobs[CORES];
        for (size_t i = 0; i < CORES; i++)
            arrive(&world.jobs[i], 1);
        arrive(large, 2 + below(CORES - 1));
        size_t ended = 0;
        for (size_t next = below(CORES); !large->cpus; next = (next + 5) % CORES) {
            leave(&world.jobs[next]);
            ended++;
            if (below(4) == 0)
                restart_daemon();
            arrive(&world.jobs[next], 1);
            answer_doorbells();
            assert_true(ended <= large->ncores);
        }
        assert_int_equal(ended, large->ncores);
        run_dry();
    }
}

static void a_record_that_cannot_be_read_keeps_its_cores(void **state)
{
    (void)state;
    arrive(&world.jobs[0], CORES - 1);
    char name[64];
    snprintf(name, sizeof name, "claims/%s.json", world.jobs[0].key);
    close(openat(world.dir, name, O_WRONLY | O_TRUNC));
    restart_daemon();
    arrive(&world.jobs[1], 1); /* believe() checks that the two are apart */
    assert_non_null(world.jobs[1].cpus);
}

static void a_record_of_a_later_version_is_left_alone(void **state)
{
    (void)state;
    arrive(&world.jobs[0], CORES - 1);
    char path[96];
    snprintf(path, sizeof path, "%s/claims/%s.json", world.path, world.jobs[0].key);
    json_object *record = json_object_from_file(path);
    pin_json_put(&record, "version", pin_json_int(CLAIM_RECORD_VERSION + 1));
    assert_int_equal(json_object_to_file(path, record), 0);
    json_object_put(record);
    restart_daemon();
    assert_true(node_is_empty(&world.node));
    assert_int_equal(access(path, F_OK), 0);
}

static void fill(int lifeline)
{
    static const char noise[4096];
    while (write(lifeline, noise, sizeof noise) > 0)
        continue;
}

static void writing_to_a_lifeline_neither_wakes_the_daemon_nor_keeps_the_claim(void **state)
{
    (void)state;
    for (int dies_unseen = 0; dies_unseen < 2; dies_unseen++) {
        struct job *job = &world.jobs[0];
        arrive(job, 1);
        fill(job->fds[PIN_FD_LIFELINE]);
        settle();
        assert_int_equal(write(job->fds[PIN_FD_LIFELINE], "", 1), -1); /* nothing was read */
        assert_false(node_is_empty(&world.node));
        /* Another reader keeps the bytes in the FIFO while there is no daemon. */
        int reader = dup(event_get_fd(TAILQ_FIRST(&world.node.ledger.granted)->lifeline));
        leave(job);
        if (dies_unseen)
            restart_daemon();
        settle();
        close(reader);
        assert_true(node_is_empty(&world.node));
    }
}

static void the_time_to_leave_runs_only_while_the_node_is_empty(void **state)
{
    (void)state;
    assert_int_equal(node_exit_when_idle(&world.node, 600, NULL), 0);
    assert_true(evtimer_pending(world.node.idle_timer, NULL));
    arrive(&world.jobs[0], 1);
    assert_false(evtimer_pending(world.node.idle_timer, NULL));
    leave(&world.jobs[0]);
    settle();
    assert_true(evtimer_pending(world.node.idle_timer, NULL));
}

static void a_survey_looks_at_the_threads_only_to_count_free_cores(void **state)
{
    (void)state;
    node_clear(&world.node);
    struct pin_error err;
    assert_int_equal(node_init(&world.node, world.base, pin_topo_load(NULL, NULL),
                               &(struct config){.private_locks = true}, world.dir, &err),
                     0);
    struct pin_request request = {.groups = &(struct pin_group){.nranks = 1}, .ngroups = 1};
    for (int counts = 0; counts < 2; counts++) {
        json_object *message = PIN_REQUEST("survey", {"key", pin_json_text("0123456789abcdef")},
                                           {"ranks", json_tokener_parse("[0]")},
                                           {"request", pin_request_to_json(&request)},
                                           {"shape_only", pin_json_bool(!counts)});
        json_object *reply =
            send_line(pin_json_line(message), &(struct exchange){.connection = -1});
        assert_int_equal(pin_get_length(reply, "shape", NULL), PIN_LEVELS);
        assert_int_equal(pin_get(reply, "free_cores") != NULL, counts);
        assert_int_equal(world.node.foreign.scan.nprocesses > 0, counts);
        json_object_put(reply);
        json_object_put(message);
    }
}

static void a_grant_that_was_never_heard_yields_to_another_daemon_though_it_is_shared(void **state)
{
    (void)state;
    struct job *unaware = &world.jobs[0], *sharer = &world.jobs[1];
    arrive(unaware, CORES);
    hwloc_bitmap_t cpus = unaware->cpus;
    unaware->cpus = NULL;
    unaware->when_full = "wait";
    *sharer = (struct job){"0123456789abcdef", CORES, "share", {-1, -1}, .notify_fd = -1};
    ask(sharer);
    assert_non_null(sharer->cpus);

    restart_daemon();
    int other_daemon = openat(world.dir, "locks", O_RDONLY);
    pin_locks_add(other_daemon, 0, cpus);
    hwloc_bitmap_zero(sharer->cpus); /* which the model would not let another job have */
    ask(unaware);
    assert_null(unaware->cpus);
    close(other_daemon);
    hwloc_bitmap_free(cpus);
}

static void a_drained_core_stays_drained_when_it_gains_a_thread(void **state)
{
    (void)state;
    struct pin_error err = {0};
    struct pin_topo *before = pin_topo_load("core:4 pu:1", &err);
    struct pin_topo *after = pin_topo_load("core:4 pu:2(indexes=0,4,1,5,2,6,3,7)", &err);
    hwloc_bitmap_t cpus = pin_set_parse("1", &err);
    struct drains drains;
    assert_int_equal(drains_load(&drains, before, world.dir, ".", &err), 0);
    assert_int_equal(drains_add(&drains, cpus, "hot", &err), 0);
    assert_int_equal(drains_refit(&drains, after, &err), 0);
    pin_topo_free(before);
    assert_string_equal(drains_describe(&drains, NULL).text, "drained CPUs 1,5 (hot)");
    drains_clear(&drains);
    hwloc_bitmap_free(cpus);
    pin_topo_free(after);
}

static void a_sweep_is_shown_as_one_job(void **state)
{
    (void)state;
    for (size_t i = 0; i < 3; i++) {
        world.yields = i != 1;
        arrive(&world.jobs[i], 1);
    }
    world.yields = false;
    json_object *reply =
        send_line("{\"version\":1,\"verb\":\"status\"}", &(struct exchange){.connection = -1});
    json_object *sweep = pin_get_item(reply, "jobs", 0);
    assert_int_equal(pin_get_length(reply, "jobs", NULL), 2);
    assert_int_equal(pin_get_length(sweep, "ranks", NULL), 2);
    hwloc_bitmap_or(world.jobs[0].cpus, world.jobs[0].cpus, world.jobs[2].cpus);
    assert_string_equal(pin_get_text(sweep, "cpus", NULL), pin_set_text(world.jobs[0].cpus).text);
    json_object_put(reply);
}

static void bad_requests_get_an_error_and_change_nothing(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "JSON"},
        {"[1]", "JSON"},
        {"{\"verb\":\"status\"}", "version"},
        {"{\"version\":1,\"verb\":\"dance\"}", "dance"},
        {"{\"version\":2,\"verb\":\"status\",\"requires\":[\"wings\"]}", "wings"},
        {"{\"version\":1,\"verb\":\"claim\",\"key\":7}", "key"},
        {"{\"version\":1,\"verb\":\"claim\",\"when_full\":\"cry\"}", "when_full"},
    };
    for (size_t i = 0; i < PIN_COUNT(cases); i++) {
        json_object *reply = send_line(cases[i][0], &(struct exchange){.connection = -1});
        assert_string_equal(pin_get_text(reply, "error", NULL), "invalid");
        assert_non_null(strstr(pin_get_text(reply, "text", NULL), cases[i][1]));
        json_object_put(reply);
    }
    assert_true(node_is_empty(&world.node));
}

static void a_later_version_with_new_fields_is_served(void **state)
{
    (void)state;
    json_object *reply = send_line("{\"version\":7,\"verb\":\"status\",\"colour\":\"red\"}",
                                   &(struct exchange){.connection = -1});
    assert_int_equal(pin_get_length(reply, "cores", NULL), CORES);
    json_object_put(reply);
}

static int set_up(void **state)
{
    (void)state;
    snprintf(world.path, sizeof world.path, "/tmp/pin-node.XXXXXX");
    assert_non_null(mkdtemp(world.path));
    world.dir = open(world.path, O_RDONLY);
    world.base = event_base_new();
    event_base_priority_init(world.base, PRIORITIES);
    start_daemon();
    return 0;
}

static int remove_entry(const char *path, const struct stat *info, int type, struct FTW *where)
{
    (void)info, (void)type, (void)where;
    return remove(path);
}

static int tear_down(void **state)
{
    (void)state;
    for (size_t i = 0; i < JOBS; i++)
        leave(&world.jobs[i]);
    node_clear(&world.node);
    event_base_free(world.base);
    close(world.dir);
    return nftw(world.path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(no_core_ever_has_two_owners),
        TEST(short_jobs_do_not_starve_a_waiter),
        TEST(a_record_that_cannot_be_read_keeps_its_cores),
        TEST(a_record_of_a_later_version_is_left_alone),
        TEST(writing_to_a_lifeline_neither_wakes_the_daemon_nor_keeps_the_claim),
        TEST(the_time_to_leave_runs_only_while_the_node_is_empty),
        TEST(a_survey_looks_at_the_threads_only_to_count_free_cores),
        TEST(a_grant_that_was_never_heard_yields_to_another_daemon_though_it_is_shared),
        TEST(a_drained_core_stays_drained_when_it_gains_a_thread),
        TEST(a_sweep_is_shown_as_one_job),
        TEST(bad_requests_get_an_error_and_change_nothing),
        TEST(a_later_version_with_new_fields_is_served),
    };
    setenv("HWLOC_PLUGINS_PATH", "", 1);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
