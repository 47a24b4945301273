/* Claiming cores on all of a job's hosts or on none, as a state machine. It is given the time and
 * acts through callbacks; acquire.h connects it to the agents.
 *
 * All hosts are asked at once. While the job waits at one, it holds the others only for a moment,
 * and then stands by there: it has no cores, but keeps its place in the queue. When no host is left
 * to wait for, those are asked again.
 *
 * Once it is overdue on one host it is on all, and they keep cores for it. All hosts order such
 * jobs alike, so no two wait for each other. */
#pragma once

#include "launcher/job/job.h"

/* How long a job holds a host that is before, or after, the first that it waits for. The order is
 * one that all jobs share, so of two that each hold what the other wants, one gives way first. */
enum { ACQUIRE_HOLD_EARLIER_MS = 150, ACQUIRE_HOLD_LATER_MS = 50 };

enum claim_stage {
    CLAIM_NONE,
    CLAIM_ASKED,
    CLAIM_WAITING,
    CLAIM_GRANTED,
    CLAIM_STANDBY,
    CLAIM_STAGES
};

/* What a host's queue says of the job; daemon/ledger/turn.h explains it. */
struct queue_advice {
    int64_t overdue;
    bool obstructed, passed, ready;
    bool is_queued; /* false while its daemon does not take the claim */
};

struct host_claim {
    enum claim_stage stage;
    uint32_t attempt; /* an answer to an earlier one is out of date */
    bool has_place;   /* by the answer to this attempt */
    struct queue_advice advice;
};

/* Hosts are numbered by their position in the shared order. */
struct acquire_state {
    size_t nhosts;
    enum pin_when_full when_full;
    int64_t wait_timeout, share_after; /* from the first wait, or NO_LIMIT */
    /* Sends the claim with its stage and attempt, and `when_full`, `overdue` and `obstructed`. */
    void (*claim)(void *context, size_t position);
    void (*release)(void *context, size_t position);
    void *context;

    enum { ACQUIRE_ASKING, ACQUIRE_WAITING, ACQUIRE_GRANTED, ACQUIRE_TIMED_OUT } phase;
    struct host_claim *claims; /* the caller frees them */
    size_t in_stage[CLAIM_STAGES];
    uint32_t nattempts;
    int64_t overdue;
    bool obstructed;
    int64_t wait_deadline, share_deadline; /* these four are 0 for never */
    int64_t earlier_deadline, later_deadline;
};

/* Set the fields above the gap, and zero the rest. To go on with other hosts, set `nhosts` and call
 * it again. */
void acquire_state_start(struct acquire_state *state);

/* Each takes a host's answer, and returns whether that is a current answer to a claim for cores.
 * `now` is in milliseconds, and above 0. */
bool acquire_state_granted(struct acquire_state *state, size_t position, uint32_t attempt,
                           int64_t now);
bool acquire_state_waiting(struct acquire_state *state, size_t position, uint32_t attempt,
                           struct queue_advice advice, int64_t now);

/* Whether every host has granted or queued the latest claim that it was sent. */
bool acquire_state_has_place(const struct acquire_state *state);

/* Sends the claims that wait again. The hosts that have granted hear when they are next asked. */
void acquire_state_repeat(struct acquire_state *state);

/* Stops waiting for cores that can be shared. */
void acquire_state_share(struct acquire_state *state);

/* When acquire_state_tick() is due, or 0 for never. */
int64_t acquire_state_deadline(const struct acquire_state *state);
void acquire_state_tick(struct acquire_state *state, int64_t now);
