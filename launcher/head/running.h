/* The head's work while a world's ranks run: their streams, and noticing their end. */
#pragma once

#include "launcher/head/cause.h"
#include "launcher/head/ending.h"
#include "launcher/head/input.h"
#include "launcher/head/redirect.h"

struct running {
    const struct job *job;
    const struct plan *plan;
    struct ending *ending;
    struct tree *tree;
    struct redirect *redirect;
    struct evbuffer *scratch;
    struct input input;
    struct causes causes;
    struct event *time_limit;

    hwloc_bitmap_t busy_hosts;
    hwloc_bitmap_t without_ranks;  /* hosts where all have exited */
    hwloc_bitmap_t with_leftovers; /* those of them whose output has closed too */
    size_t nbusy;
    size_t *owed; /* by host: bytes of output not yet acknowledged */
    bool held_back;

    /* No rank may end without entering MPI as often as the others do. */
    size_t most_joined, least_left;
    int early_rank;
    uint32_t early_host;
};

/* Launches the ranks, unless their output files cannot be made. */
void running_start(struct running *running, struct event_base *base, const struct job *job,
                   const struct plan *plan, struct ending *ending);
void running_clear(struct running *running); /* also of a zeroed one */

void running_receive(struct running *running, const struct frame *frame);

/* Whether any rank has yet to exit. */
bool running_has_ranks(const struct running *running);

/* Lets the hosts send more output, now that the queue is empty. */
void running_resume_output(struct running *running);
