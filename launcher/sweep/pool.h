/* A sweep's workers, as the head sees them. While there is work for more, one worker waits for
 * cores on every host, so the sweep grows wherever pind has room, and nobody polls. */
#pragma once

#include "launcher/head/pipeline_watch.h"
#include "launcher/head/world.h"

struct pool_worker {
    enum { WORKER_UNUSED, WORKER_ASKED, WORKER_HELD } state;
    bool released; /* it has been told to close */
    uint32_t host;
    char *cpus; /* once it is held */
};

struct pool {
    const struct job *job;
    const struct world *world;
    struct ending *ending;
    struct pool_host *hosts;
    struct pool_worker *workers; /* by worker */
    size_t nworkers;
    size_t nheld;
    size_t task_width; /* the CPUs that one task keeps busy */
    bool changed;      /* since the last pool_grow() */
    bool has_had_cores, has_waited;
    struct pipeline_watch pipeline; /* while it holds no cores */
    bool is_in_pipeline; /* with a job that runs, so one worker shares rather than wait */
    char *refusal;       /* the last reason why a host is of no use */
    int refusal_status;
    struct event *wait_limit, *retry, *can_grow;
};

/* Starts the agents. `can_grow` is made active when pool_grow() might do more than before. */
void pool_init(struct pool *pool, struct world *world, struct event *can_grow);
void pool_clear(struct pool *pool);

/* Asks for more workers where that can be done, or ends the sweep if no host is of any use. */
void pool_grow(struct pool *pool);
void pool_stop_growing(struct pool *pool);
void pool_release(struct pool *pool, size_t number);

/* Tells pinctl that the sweep waits or runs, once every host has answered. */
void pool_report(const struct pool *pool);

/* Whether a worker is left that the end of the sweep has to wait for. */
bool pool_is_empty(const struct pool *pool);

/* Each takes the frames that it is named after. */
void pool_on_granted(struct pool *pool, const struct frame *frame);
void pool_on_waiting(struct pool *pool, const struct frame *frame);
void pool_on_worker_failed(struct pool *pool, const struct frame *frame); /* of one not yet held */
void pool_on_worker_died(struct pool *pool, const struct frame *frame);   /* the same */
void pool_on_lost(struct pool *pool, const struct frame *frame); /* close its workers first */
void pool_on_closed(struct pool *pool, size_t number);
