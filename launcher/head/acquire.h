/* Claiming cores on all of a job's hosts, or on none. All are asked at once; but a job that has to
 * wait at one host holds only hosts before it, in an order that every job agrees on, so no two
 * jobs can wait for each other. And it holds those for a minute at most, as they stand idle. */
#ifndef PINRUN_HEAD_ACQUIRE_H
#define PINRUN_HEAD_ACQUIRE_H

#include "launcher/head/ending.h"
#include "launcher/job/plan.h"

enum bid_state { BID_IDLE, BID_ASKED, BID_GRANTED, BID_STATES };

struct bid {
    uint32_t host;
    size_t part;
    const char *order;
    enum bid_state state;
    uint32_t attempt;
};

struct acquire {
    const struct job *job;
    const struct plan *plan;
    struct ending *ending;
    struct tree *tree;
    enum pin_when_full when_full;
    struct bid *bids; /* one a share, in the agreed order */
    size_t *bid_of_host;
    size_t in_state[BID_STATES];
    struct pin_placement *placements; /* by share, for a dry run */
    struct strings tuning;            /* which only a job on one host has */

    struct event *wait_limit, *share_limit, *hold_limit;
    char *reason; /* why it waits, or NULL if it never has */
    int64_t last_said;
};

/* `orders` has each host's place in the agreed order, or NULL; it must outlive *acquire. */
void acquire_start(struct acquire *acquire, struct event_base *base, const struct job *job,
                   const struct plan *plan, char *const orders[], struct ending *ending);
void acquire_clear(struct acquire *acquire); /* also of a zeroed one */

/* Takes a FRAME_GRANTED or FRAME_WAITING. Returns true when every host has granted. */
bool acquire_receive(struct acquire *acquire, const struct frame *frame);

/* Tells a host its part of a job that has `nhosts`. */
void acquire_send_part(struct tree *tree, const struct planned_part *part, size_t nhosts);

#endif
