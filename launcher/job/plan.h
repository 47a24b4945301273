/* Which ranks run on which host, and what each host is asked for. */
#pragma once

#include "launcher/job/distribute.h"

struct planned_rank {
    int rank;
    size_t segment;
};

/* One host's part of the job. */
struct planned_part {
    size_t host;                /* in job->hosts */
    struct planned_rank *ranks; /* ascending, which is also the order of the request's ranks */
    size_t nranks;
    struct pin_request request;
};

/* Open MPI 5 tells worlds apart by 16 bits. */
enum { MAX_WORLDS = 1 << 16 };

/* A world's place among those of its job. */
struct world_info {
    size_t world;    /* 0 for the one on the command line; spawned ones count on from there */
    size_t universe; /* MPI_UNIVERSE_SIZE */
    unsigned absent_hardware; /* the kinds that none of its hosts has, as bits */
    bool awaited;             /* a parent waits for it to enter MPI */
    json_object *notes;       /* borrowed: what that parent left in its key-value space, or NULL */
    json_object *rendezvous;  /* borrowed: the body of FRAME_RENDEZVOUS, or NULL */
};

struct plan {
    struct world_info world_info; /* left to the head */
    size_t size;
    struct planned_part *parts; /* of the hosts that have ranks, by their lowest rank */
    size_t nparts;
};

/* `facts` has an entry for each of job->hosts. The caller clears *plan, whatever the result. */
int plan_make(struct plan *plan, const struct job *job, const struct host_facts facts[],
              struct pin_error *err);
void plan_clear(struct plan *plan);
