#include "launcher/head/acquire_state.h"

static void set_stage(struct acquire_state *state, size_t position, enum claim_stage stage)
{
    state->in_stage[state->claims[position].stage]--;
    state->in_stage[stage]++;
    state->claims[position].stage = stage;
}

static void ask_those(struct acquire_state *state, enum claim_stage stage)
{
    for (size_t position = 0; position < state->nhosts; position++) {
        if (state->claims[position].stage != stage)
            continue;
        set_stage(state, position, CLAIM_ASKED);
        state->claim(state->context, position, ++state->claims[position].attempt);
    }
}

static void release(struct acquire_state *state, size_t position)
{
    if (state->claims[position].stage != CLAIM_NONE)
        state->release(state->context, position);
    set_stage(state, position, CLAIM_NONE);
}

void acquire_state_start(struct acquire_state *state)
{
    state->claims = xcalloc(state->nhosts, sizeof *state->claims);
    state->in_stage[CLAIM_NONE] = state->nhosts;
    ask_those(state, CLAIM_NONE);
}

static bool is_current(const struct acquire_state *state, size_t position, uint32_t attempt)
{
    const struct host_claim *claim = &state->claims[position];
    return state->phase <= ACQUIRE_WAITING && claim->stage == CLAIM_ASKED &&
           claim->attempt == attempt;
}

bool acquire_state_granted(struct acquire_state *state, size_t position, uint32_t attempt)
{
    if (!is_current(state, position, attempt))
        return false;
    set_stage(state, position, CLAIM_GRANTED);
    if (state->in_stage[CLAIM_ASKED] > 0)
        return true;
    state->hold_deadline = 0;
    if (state->in_stage[CLAIM_NONE] > 0)
        ask_those(state, CLAIM_NONE);
    else
        state->phase = ACQUIRE_GRANTED;
    return true;
}

bool acquire_state_waiting(struct acquire_state *state, size_t position, uint32_t attempt,
                           int64_t now)
{
    if (!is_current(state, position, attempt))
        return false;
    for (size_t later = position + 1; later < state->nhosts; later++)
        release(state, later);
    if (state->hold_deadline == 0)
        state->hold_deadline = now + ACQUIRE_HOLD_MS;
    if (state->phase == ACQUIRE_ASKING) {
        state->phase = ACQUIRE_WAITING;
        state->wait_deadline = state->wait_timeout == NO_LIMIT ? 0 : now + state->wait_timeout;
        state->share_deadline = state->share_after == NO_LIMIT ? 0 : now + state->share_after;
    }
    return true;
}

static int64_t earlier(int64_t one, int64_t other)
{
    return one == 0 || (other != 0 && other < one) ? other : one;
}

int64_t acquire_state_deadline(const struct acquire_state *state)
{
    if (state->phase != ACQUIRE_WAITING)
        return 0;
    return earlier(state->wait_deadline, earlier(state->share_deadline, state->hold_deadline));
}

static bool take_if_due(int64_t *deadline, int64_t now)
{
    bool is_due = *deadline != 0 && *deadline <= now;
    if (is_due)
        *deadline = 0;
    return is_due;
}

void acquire_state_tick(struct acquire_state *state, int64_t now)
{
    if (state->phase != ACQUIRE_WAITING)
        return;
    if (take_if_due(&state->wait_deadline, now)) {
        state->phase = ACQUIRE_TIMED_OUT;
        return;
    }
    if (take_if_due(&state->share_deadline, now)) {
        state->when_full = PIN_WHEN_FULL_SHARE;
        ask_those(state, CLAIM_ASKED);
    }
    if (!take_if_due(&state->hold_deadline, now))
        return;
    for (size_t position = 0; position < state->nhosts; position++) {
        if (state->claims[position].stage == CLAIM_GRANTED)
            release(state, position);
    }
}
