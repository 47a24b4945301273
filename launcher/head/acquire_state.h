/* Claiming cores on all of a job's hosts or on none, as a state machine. It is given the time and
 * acts through callbacks; acquire.h connects it to the agents.
 *
 * All hosts are asked at once. A job that has to wait at one host holds only hosts before it, in an
 * order that every job agrees on, so no two jobs can wait for each other. It holds those for a
 * minute at most, since their cores are idle. */
#pragma once

#include "launcher/job/job.h"

enum { ACQUIRE_HOLD_MS = 60000 };
enum claim_stage { CLAIM_NONE, CLAIM_ASKED, CLAIM_GRANTED, CLAIM_STAGES };

struct host_claim {
    enum claim_stage stage;
    uint32_t attempt; /* an answer to an earlier one is out of date */
};

/* Hosts are numbered by their position in the agreed order. */
struct acquire_state {
    size_t nhosts;
    enum pin_when_full when_full;
    int64_t wait_timeout, share_after; /* from the first wait, or NO_LIMIT */
    void (*claim)(void *context, size_t position, uint32_t attempt);
    void (*release)(void *context, size_t position);
    void *context;

    enum { ACQUIRE_ASKING, ACQUIRE_WAITING, ACQUIRE_GRANTED, ACQUIRE_TIMED_OUT } phase;
    struct host_claim *claims; /* the caller frees them */
    size_t in_stage[CLAIM_STAGES];
    int64_t wait_deadline, share_deadline, hold_deadline; /* 0 for never */
};

/* Set the fields above the gap, and zero the rest. */
void acquire_state_start(struct acquire_state *state);

/* Each takes a host's answer, and returns false if that is out of date. `now` is in milliseconds,
 * and above 0. */
bool acquire_state_granted(struct acquire_state *state, size_t position, uint32_t attempt);
bool acquire_state_waiting(struct acquire_state *state, size_t position, uint32_t attempt,
                           int64_t now);

/* When acquire_state_tick() is due, or 0 for never. */
int64_t acquire_state_deadline(const struct acquire_state *state);
void acquire_state_tick(struct acquire_state *state, int64_t now);
