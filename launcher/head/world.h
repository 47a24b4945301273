/* One world from its description to its end: finding its hosts, acquiring cores, and running. */
#ifndef PINRUN_HEAD_WORLD_H
#define PINRUN_HEAD_WORLD_H

#include "launcher/head/acquire.h"
#include "launcher/head/discovery.h"
#include "launcher/head/report.h"
#include "launcher/head/running.h"

/* Work that has the agents, the output and the signals of a head, in place of its one launch. */
struct errand {
    void (*start)(struct errand *, struct event_base *, struct ending *, const struct discovery *);
    void (*receive)(struct errand *, const struct frame *); /* all but the agents' messages */
    void (*resume)(struct errand *); /* the output's queue has emptied, or the job is over */
    void (*stop)(struct errand *);   /* the loop has ended */
};

struct world;

struct world_calls {
    void (*launched)(void *context, struct world *world);
    /* A FRAME_REQUEST, FRAME_COLLECT, FRAME_FETCH or FRAME_FETCHED, which may concern other worlds.
     */
    void (*passed_on)(void *context, struct world *world, const struct frame *frame);
};

struct world {
    struct job *job;
    struct world_info world_info;
    bool census;
    struct errand *errand; /* or NULL */
    struct local local;
    struct event_base *base;
    struct ending *ending; /* of the whole job; its `news` tells when this world is over */
    struct report *report; /* of the whole job too */
    const struct world_calls *calls;
    void *context;

    struct tree *tree;
    size_t *spare_cores; /* by host */
    /* In turn. */
    struct discovery discovery;
    struct plan plan;
    struct acquire acquire;
    struct running running;
    bool has_result; /* of a census or a dry run, to be printed at the end */
};

/* Set the fields above the gap, and zero the rest. Takes over the brief. */
void world_init(struct world *world, json_object *jobspec);

/* Once world->tree is in the ending's forest. */
void world_begin(struct world *world);

/* Whether its ranks have ended, or will never start. An errand completes the ending by itself. */
bool world_is_over(const struct world *world);

/* Ends its agents. It must not be called from one of its own calls. */
void world_clear(struct world *world);

#endif
