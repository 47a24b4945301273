/* Whichever allocation fails, a change of the ledger happens wholly or not at all, the next daemon
 * finds just that on the disk, and asking again completes it. */
#include <dirent.h>
#include <pwd.h>
#include <unistd.h>

#include "daemon/host/locks.h"
#include "daemon/requests/handlers.h"
#include "tests/unit/famine_fixture.h"

#define REQUEST(verb, fields) "{'version':1,'verb':'" verb "'," fields "}"
#define CLAIM(job, width, fields)                                                         \
    REQUEST("claim", "'key':'000000000000000" job "','job':'" job "','ranks':[0]," fields \
                     "'request':{'groups':[{'ranks':1,'width':" #width "}]}")
#define MOVABLE(job, width, guess)                                                        \
    REQUEST("claim", "'key':'000000000000000" job "','job':'" job "','ranks':[0],"        \
                     "'when_full':'share','request':{'movable':true,'doubts_guess':true," \
                     "'groups':[{'ranks':1,'width':" #width ",'guess':" #guess "}]}")
#define WITH_MEMORY(job)                                                           \
    REQUEST("claim", "'key':'000000000000000" job "','job':'" job "','ranks':[0]," \
                     "'request':{'memory':600000000,'groups':[{'ranks':1}]}")
#define THREADS(job, count) REQUEST("news", "'key':'000000000000000" job "','threads':[" #count "]")
#define RESERVE(slots) REQUEST("reserve", "'job':'r','slots':" #slots)
#define INSIDE(job) CLAIM(job, 1, "'inside_batch':'r',")
#define DRAIN(cpus) REQUEST("drain", "'cpus':'" cpus "','reason':'hot'")

/* What happens besides requests. */
static const char FIRST_JOB_ENDS[] = "", DAEMON_RESTARTS[] = "";

enum { MOST_STEPS = 6 };

/* The last step is starved. Each state lists the jobs, the drained CPUs and the number of files. */
struct story {
    const char *name;
    const char *steps[MOST_STEPS];
    const char *before, *after;
};

static const struct story stories[] = {
    {"claim", {CLAIM("a", 2, ""), CLAIM("b", 1, "")}, "a=0-1 - 2", "a=0-1 b=2 - 4"},
    {"claim memory", {WITH_MEMORY("a"), WITH_MEMORY("b")}, "a=0 - 2", "a=0 b waits - 4"},
    {"grant memory", {CLAIM("a", 1, ""), WITH_MEMORY("b")}, "a=0 - 2", "a=0 b=1 - 4"},
    {"wait", {CLAIM("a", 3, ""), CLAIM("b", 2, "")}, "a=0-2 - 2", "a=0-2 b waits - 4"},
    {"end, and grant to a waiter",
     {CLAIM("a", 3, ""), CLAIM("b", 2, ""), FIRST_JOB_ENDS},
     "a=0-2 b waits - 4",
     "b=0-1 - 2"},
    {"end, and move a job that shares",
     {RESERVE(1), CLAIM("a", 2, ""), MOVABLE("b", 2, false), REQUEST("release", "'job':'r'")},
     "a=1-2 b=1,3 r=0 - 5",
     "a=1-2 b=0,3 - 4"},
    {"grow", {MOVABLE("a", 1, true), THREADS("a", 3)}, "a=0 - 2", "a=0-2 - 2"},
    {"record the pids",
     {CLAIM("a", 2, ""), REQUEST("started", "'key':'000000000000000a','pids':[1]")},
     "a=0-1 - 2",
     "a=0-1 - 2"},
    {"drain under a waiter",
     {CLAIM("a", 3, ""), CLAIM("b", 2, ""), DRAIN("0"), DRAIN("3")},
     "a=0-2 b waits -0 4",
     "a=0-2 b waits -0,3 4"},
    {"resume for a waiter",
     {DRAIN("2-3"), CLAIM("a", 1, ""), CLAIM("b", 2, ""), REQUEST("resume", "'cpus':'2'")},
     "a=0 b waits -2-3 4",
     "a=0 b=1-2 -3 4"},
    {"reserve", {CLAIM("a", 3, ""), RESERVE(2)}, "a=0-2 - 2", "a=0-2 r=0,3 - 3"},
    {"claim in a reservation", {RESERVE(2), INSIDE("a")}, "r=0-1 - 1", "a=0 in r r=0-1 - 3"},
    {"resize a reservation",
     {RESERVE(2), INSIDE("a"), RESERVE(3)},
     "a=0 in r r=0-1 - 3",
     "a=0 in r r=0-2 - 3"},
    {"enter a reservation",
     {RESERVE(2), REQUEST("enter", "'job':'r','pid':1")},
     "r=0-1 - 1",
     "r=0-1 - 1"},
    {"release a reservation",
     {RESERVE(2), INSIDE("a"), REQUEST("release", "'job':'r'")},
     "a=0 in r r=0-1 - 3",
     "a=0 - 2"},
    {"status",
     {RESERVE(2), INSIDE("a"), DRAIN("3"), REQUEST("status", "'verb':'status'")},
     "a=0 in r r=0-1 -3 3",
     "a=0 in r r=0-1 -3 3"},
    {"restore",
     {RESERVE(2), INSIDE("a"), DRAIN("3"), CLAIM("b", 2, ""), DAEMON_RESTARTS},
     "a=0 in r b waits r=0-1 -3 5",
     "a=0 in r b waits r=0-1 -3 5"},
};

static struct {
    char path[32];
    int dir;
    FILE *log;
    struct pin_topo *topo;
    struct event_base *base;
    struct node node;
    struct exchange exchanges[MOST_STEPS]; /* with what each step's client holds */
} world;

/* The C library would answer a failure by loading other name services, and keep them. */
struct passwd *getpwuid(uid_t uid)
{
    (void)uid;
    return NULL;
}

static int start_daemon(struct pin_error *err)
{
    return node_init(&world.node, world.base, world.topo, &(struct config){.private_locks = true},
                     world.dir, err);
}

static void stop_daemon(void)
{
    world.node.topo = NULL;
    node_clear(&world.node);
}

static void let_go(struct exchange *exchange)
{
    pin_close(&exchange->fds[PIN_FD_LOCKS]);
    pin_close(&exchange->fds[PIN_FD_LIFELINE]);
}

/* Also lets the second pass after which the waiters are looked at. */
static void settle(void)
{
    event_active(world.node.separation, EV_TIMEOUT, 0);
    event_active(world.node.service, EV_TIMEOUT, 0);
    event_active(world.node.growth, EV_TIMEOUT, 0);
    event_base_loop(world.base, EVLOOP_NONBLOCK);
}

/* Without memory for a reply, the daemon hangs up. */
static int send_request(const char *line, struct exchange *exchange, struct pin_error *err)
{
    struct exchange held = *exchange;
    *exchange = (struct exchange){.connection = world.dir, .fds = {-1, -1}};
    json_object *reply = dispatch_request(&world.node, line, strlen(line), exchange);
    int result = reply ? pin_error_from_json(reply, err) : pin_fail_memory(err);
    json_object_put(reply);
    let_go(&held);
    if (result < 0)
        let_go(exchange);
    return result;
}

static int take_step(const struct story *story, size_t step, struct pin_error *err)
{
    FILE *terminal = stderr;
    stderr = world.log;
    int result = 0;
    if (story->steps[step] == FIRST_JOB_ENDS) {
        let_go(&world.exchanges[0]);
    } else if (story->steps[step] == DAEMON_RESTARTS) {
        stop_daemon();
        result = start_daemon(err);
    } else {
        result = send_request(story->steps[step], &world.exchanges[step], err);
    }
    if (result == 0)
        settle();
    stderr = terminal;
    return result;
}

static int count_files(bool removes)
{
    DIR *claims = fdopendir(openat(world.dir, "claims", O_RDONLY));
    int count = 0;
    for (const struct dirent *file; (file = readdir(claims));)
        count += *file->d_name != '.' && (!removes || !unlinkat(dirfd(claims), file->d_name, 0));
    closedir(claims);
    return count;
}

static void print_claims(FILE *out, const struct claims *claims, char job)
{
    const struct claim *claim;
    TAILQ_FOREACH (claim, claims, link) {
        if (*claim->job != job)
            continue;
        if (claim->granted)
            fprintf(out, "%c=%s ", job, pin_set_text(claim->placement.cpus).text);
        else
            fprintf(out, "%c waits%s ", job,
                    claim->placement.nranks || claim->locks >= 0 ? " with cores" : "");
        if (claim->parent)
            fprintf(out, "in %s ", claim->parent->job);
    }
}

struct state {
    char text[128];
};

static struct state describe(void)
{
    struct state state;
    FILE *out = fmemopen(state.text, sizeof state.text, "w");
    for (const char *job = "abr"; *job; job++) {
        print_claims(out, &world.node.ledger.granted, *job);
        print_claims(out, &world.node.ledger.waiting, *job);
    }
    fprintf(out, "-%s %d", pin_set_text(world.node.drains.cpus).text, count_files(false));
    fclose(out);
    return state;
}

static void assert_state(const char *expected, const char *when)
{
    struct state state = describe();
    assert_under_famine(strcmp(state.text, expected) == 0, "%s: '%s' instead of '%s'", when,
                        state.text, expected);
}

static void restart_daemon(void)
{
    struct pin_error err;
    stop_daemon();
    assert_under_famine(start_daemon(&err) == 0, "%s", err.text);
}

static void tell(const void *task)
{
    const struct story *story = task;
    struct pin_error err;
    world.base = event_base_new();
    event_base_priority_init(world.base, PRIORITIES);
    assert_int_equal(start_daemon(&err), 0);
    size_t last = 0;
    for (; story->steps[last + 1]; last++)
        assert_int_equal(take_step(story, last, &err), 0);
    if (famine_is_rehearsal())
        assert_state(story->before, "before");

    famine_begin();
    int result = take_step(story, last, &err);
    famine_end();
    if (result < 0)
        assert_blames_memory(&err);
    if (result < 0 && story->steps[last] == DAEMON_RESTARTS)
        restart_daemon();
    settle();
    bool happened = result == 0 || strcmp(describe().text, story->before) != 0;
    assert_state(happened ? story->after : story->before, "in memory");
    restart_daemon();
    assert_state(happened ? story->after : story->before, "on the disk");
    if (!happened) {
        assert_int_equal(take_step(story, last, &err), 0);
        assert_state(story->after, "asked again");
    }

    stop_daemon();
    event_base_free(world.base);
    for (size_t step = 0; step <= last; step++)
        let_go(&world.exchanges[step]);
    count_files(true);
    unlinkat(world.dir, DRAINS_FILE, 0);
}

static void starve(void **story)
{
    tell_count(fail_each_allocation(tell, *story, 0));
}

static int set_up(void **state)
{
    (void)state;
    /* On a disk, thousands of drains would each wait for it. */
    snprintf(world.path, sizeof world.path, "/dev/shm/pin-famine.XXXXXX");
    world.dir = open(mkdtemp(world.path), O_RDONLY);
    world.log = fopen("/dev/null", "we");
    setvbuf(world.log, NULL, _IONBF, 0);
    world.topo = load_machine("core:4 pu:1");
    for (size_t step = 0; step < MOST_STEPS; step++)
        world.exchanges[step] = (struct exchange){.fds = {-1, -1}};
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    pin_topo_free(world.topo);
    fclose(world.log);
    unlinkat(world.dir, "locks", 0);
    unlinkat(world.dir, "claims", AT_REMOVEDIR);
    close(world.dir);
    return rmdir(world.path);
}

int main(void)
{
    struct CMUnitTest tests[PIN_COUNT(stories)];
    for (size_t i = 0; i < PIN_COUNT(stories); i++)
        tests[i] =
            (struct CMUnitTest){stories[i].name, starve, set_up, tear_down, (void *)&stories[i]};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
