#include "launcher/head/acquire_state.h"

#include <stdlib.h>

static void set_stage(struct acquire_state *state, size_t position, enum claim_stage stage)
{
    state->in_stage[state->claims[position].stage]--;
    state->in_stage[stage]++;
    state->claims[position].stage = stage;
}

static void send_claim(struct acquire_state *state, size_t position, enum claim_stage stage)
{
    set_stage(state, position, stage);
    state->claims[position].attempt = ++state->nattempts;
    state->claims[position].has_place = false;
    state->claim(state->context, position);
}

/* Sends a claim to the hosts from `first` on that are in the stage `from`. */
static void move_hosts(struct acquire_state *state, size_t first, enum claim_stage from,
                       enum claim_stage to)
{
    for (size_t position = first; position < state->nhosts; position++) {
        if (state->claims[position].stage == from)
            send_claim(state, position, to);
    }
}

void acquire_state_start(struct acquire_state *state)
{
    free(state->claims);
    state->claims = xcalloc(state->nhosts, sizeof *state->claims);
    for (size_t stage = 0; stage < CLAIM_STAGES; stage++)
        state->in_stage[stage] = stage == CLAIM_NONE ? state->nhosts : 0;
    state->obstructed = false;
    state->earlier_deadline = state->later_deadline = 0;
    move_hosts(state, 0, CLAIM_NONE, CLAIM_ASKED);
}

static bool is_current(const struct acquire_state *state, size_t position, uint32_t attempt)
{
    const struct host_claim *claim = &state->claims[position];
    return state->phase <= ACQUIRE_WAITING && claim->stage != CLAIM_NONE &&
           claim->attempt == attempt;
}

bool acquire_state_has_place(const struct acquire_state *state)
{
    size_t position = 0;
    while (position < state->nhosts && state->claims[position].has_place)
        position++;
    return position == state->nhosts;
}

void acquire_state_repeat(struct acquire_state *state)
{
    move_hosts(state, 0, CLAIM_ASKED, CLAIM_ASKED);
    move_hosts(state, 0, CLAIM_WAITING, CLAIM_WAITING);
    move_hosts(state, 0, CLAIM_STANDBY, CLAIM_STANDBY);
}

/* Each host gives the job a time at which it became overdue, and all take the latest. */
static void combine_advice(struct acquire_state *state)
{
    struct queue_advice all = {.overdue = state->overdue, .ready = true};
    for (const struct host_claim *claim = state->claims; claim < state->claims + state->nhosts;
         claim++) {
        all.overdue = MAX(all.overdue, claim->advice.overdue);
        all.obstructed |= claim->advice.obstructed;
        all.passed |= claim->advice.passed;
        all.ready &= claim->advice.ready;
    }
    if (!all.overdue && all.ready && all.passed)
        all.overdue = 1;
    if (state->nhosts == 1 ||
        (all.overdue == state->overdue && all.obstructed == state->obstructed))
        return;
    state->overdue = all.overdue;
    state->obstructed = all.obstructed;
    acquire_state_repeat(state);
}

static void limit_holding(struct acquire_state *state, int64_t now)
{
    if (state->in_stage[CLAIM_WAITING] == 0 || state->in_stage[CLAIM_GRANTED] == 0)
        return;
    state->earlier_deadline = state->earlier_deadline ?: now + ACQUIRE_HOLD_EARLIER_MS;
    state->later_deadline = state->later_deadline ?: now + ACQUIRE_HOLD_LATER_MS;
}

/* The last host that the job waited for has granted. */
static void ask_the_others(struct acquire_state *state)
{
    state->earlier_deadline = state->later_deadline = 0;
    move_hosts(state, 0, CLAIM_STANDBY, CLAIM_ASKED);
    move_hosts(state, 0, CLAIM_NONE, CLAIM_ASKED);
}

bool acquire_state_granted(struct acquire_state *state, size_t position, uint32_t attempt,
                           int64_t now)
{
    if (!is_current(state, position, attempt))
        return false;
    struct host_claim *claim = &state->claims[position];
    claim->has_place = true;
    if (claim->stage == CLAIM_STANDBY) { /* its daemon cannot take cores back, or it has none */
        set_stage(state, position, CLAIM_NONE);
        claim->advice = (struct queue_advice){.ready = true};
        state->release(state->context, position);
        return false;
    }
    bool was_obstructed = claim->advice.obstructed;
    claim->advice.obstructed = false;
    set_stage(state, position, CLAIM_GRANTED);
    if (was_obstructed)
        combine_advice(state);
    limit_holding(state, now);
    if (state->in_stage[CLAIM_GRANTED] == state->nhosts)
        state->phase = ACQUIRE_GRANTED;
    else if (state->in_stage[CLAIM_ASKED] + state->in_stage[CLAIM_WAITING] == 0)
        ask_the_others(state);
    return true;
}

bool acquire_state_waiting(struct acquire_state *state, size_t position, uint32_t attempt,
                           struct queue_advice advice, int64_t now)
{
    if (!is_current(state, position, attempt))
        return false;
    bool wants_cores = state->claims[position].stage != CLAIM_STANDBY;
    if (wants_cores)
        set_stage(state, position, CLAIM_WAITING);
    state->claims[position].advice = advice;
    state->claims[position].has_place = advice.is_queued;
    combine_advice(state);
    limit_holding(state, now);
    if (state->phase == ACQUIRE_ASKING) {
        state->phase = ACQUIRE_WAITING;
        state->wait_deadline = state->wait_timeout == NO_LIMIT ? 0 : now + state->wait_timeout;
        state->share_deadline = state->share_after == NO_LIMIT ? 0 : now + state->share_after;
    }
    return wants_cores;
}

void acquire_state_share(struct acquire_state *state)
{
    state->when_full = PIN_WHEN_FULL_SHARE;
    move_hosts(state, 0, CLAIM_ASKED, CLAIM_ASKED);
    move_hosts(state, 0, CLAIM_WAITING, CLAIM_ASKED);
}

static int64_t earlier(int64_t one, int64_t other)
{
    return one == 0 || (other != 0 && other < one) ? other : one;
}

int64_t acquire_state_deadline(const struct acquire_state *state)
{
    if (state->phase != ACQUIRE_WAITING)
        return 0;
    return earlier(earlier(state->wait_deadline, state->share_deadline),
                   earlier(state->earlier_deadline, state->later_deadline));
}

static bool take_if_due(int64_t *deadline, int64_t now)
{
    bool is_due = *deadline != 0 && *deadline <= now;
    if (is_due)
        *deadline = 0;
    return is_due;
}

static void give_hosts_back(struct acquire_state *state, int64_t now)
{
    size_t first = 0;
    while (first < state->nhosts && state->claims[first].stage != CLAIM_WAITING)
        first++;
    if (take_if_due(&state->later_deadline, now))
        move_hosts(state, first, CLAIM_GRANTED, CLAIM_STANDBY);
    if (take_if_due(&state->earlier_deadline, now) && first < state->nhosts)
        move_hosts(state, 0, CLAIM_GRANTED, CLAIM_STANDBY);
}

void acquire_state_tick(struct acquire_state *state, int64_t now)
{
    if (state->phase != ACQUIRE_WAITING)
        return;
    if (take_if_due(&state->wait_deadline, now)) {
        state->phase = ACQUIRE_TIMED_OUT;
        return;
    }
    if (take_if_due(&state->share_deadline, now))
        acquire_state_share(state);
    give_hosts_back(state, now);
}
