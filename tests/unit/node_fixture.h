/* A daemon without a socket, and jobs that come and go at random. */
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include "daemon/node/rebalance.h"
#include "daemon/requests/handlers.h"
#include "tests/unit/place_fixture.h"

enum { JOBS = 16, CORES = 12 };

static struct {
    char path[32];
    int dir;
    struct event_base *base;
    struct node node;
    struct job {
        char key[PIN_KEY_SIZE];
        struct exchange exchange;
        uid_t user;
        size_t asked; /* its width, or 0 if that is a guess */
    } jobs[JOBS];
    unsigned short seed[3];
    bool serves_all; /* users */
    uid_t user;      /* who asks, counted from the test's own */
} world;

static inline size_t below(size_t limit)
{
    return (size_t)nrand48(world.seed) % limit;
}

static inline void start_daemon(void)
{
    struct pin_error err;
    struct pin_topo *topo = pin_topo_load("package:2 numa:1 l3:1 core:6 pu:2", &err);
    struct config config = {.private_locks = true, .system = world.serves_all};
    assert_int_equal(node_init(&world.node, world.base, topo, &config, world.dir, &err), 0);
}

static inline void send_request(json_object *message, struct exchange *exchange)
{
    const char *line = pin_json_line(message);
    *exchange = (struct exchange){{.uid = geteuid() + world.user}, world.dir, {-1, -1}, false};
    json_object *reply = dispatch_request(&world.node, line, strlen(line), exchange);
    assert_string_equal(pin_get_text(reply, "text", NULL), "");
    json_object_put(reply);
    json_object_put(message);
    pin_close(&exchange->fds[PIN_FD_LOCKS]);
}

static inline void report_use(const struct job *job)
{
    world.user = job->user;
    json_object *threads = json_object_new_array();
    for (size_t i = 0; i < 3; i++)
        pin_json_append(&threads, pin_json_int(1 + below(below(2) ? 2 : 8)));
    send_request(PIN_REQUEST("news", {"key", pin_json_text(job->key)}, {"threads", threads}),
                 &(struct exchange){0});
}

static inline void leave(struct job *job)
{
    if (*job->key)
        pin_close(&job->exchange.fds[PIN_FD_LIFELINE]);
    *job->key = '\0';
}

/* As if the pause after lending had passed. Returns a sum that any move changes. */
static inline int64_t settle(void)
{
    int64_t moves = 0;
    struct claim *claim;
    for (int round = 0; round < 3; round++) {
        TAILQ_FOREACH (claim, &world.node.ledger.granted, link) {
            claim->lent_at = 0;
            claim->has_untold_move = false;
        }
        rebalance_soon(&world.node);
        assert_true(event_base_loop(world.base, EVLOOP_NONBLOCK) >= 0);
        rebalance_grow(-1, 0, &world.node);
    }
    TAILQ_FOREACH (claim, &world.node.ledger.granted, link)
        moves += claim->moves;
    return moves;
}

static inline int set_up(void **state)
{
    (void)state;
    snprintf(world.path, sizeof world.path, "/dev/shm/pin-moves.XXXXXX");
    world.dir = open(mkdtemp(world.path), O_RDONLY);
    world.base = event_base_new();
    event_base_priority_init(world.base, PRIORITIES);
    start_daemon();
    return 0;
}

static inline int tear_down(void **state)
{
    (void)state;
    for (size_t i = 0; i < JOBS; i++)
        leave(&world.jobs[i]);
    settle();
    node_clear(&world.node);
    event_base_free(world.base);
    unlinkat(world.dir, "locks", 0);
    assert_int_equal(unlinkat(world.dir, "claims", AT_REMOVEDIR), 0);
    close(world.dir);
    return rmdir(world.path);
}
