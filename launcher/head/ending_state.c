#include "launcher/head/ending_state.h"

#include "launcher/util/exit.h"
#include "launcher/util/signals.h"

/* For hosts to report that nothing is left; or for a reader, before the user is told of it. */
enum { REPORT_MS = 5000 };

static void enter(struct ending_state *state, enum stage stage, int64_t deadline)
{
    state->stage = stage;
    state->deadline = deadline;
}

static void record_failure(struct ending_state *state, int status)
{
    if (!state->has_failed)
        state->status = status;
    state->has_failed = true;
}

/* A further signal does not put off the killing. */
static struct ending_step signal_ranks(struct ending_state *state, int signal, int64_t kill_time)
{
    if (state->stage < STAGE_SIGNALLED)
        enter(state, STAGE_SIGNALLED, kill_time);
    return (struct ending_step){.signal = signal};
}

void ending_state_launch(struct ending_state *state)
{
    if (state->stage == STAGE_BEFORE_LAUNCH)
        state->stage = STAGE_RUNNING;
}

void ending_state_complete(struct ending_state *state, int64_t now)
{
    if (state->stage < STAGE_OVER)
        enter(state, STAGE_OVER, state->interrupt ? now + REPORT_MS : 0);
}

struct ending_step ending_state_fail(struct ending_state *state, enum failure kind, int status,
                                     int64_t now)
{
    struct ending_step step = {0};
    bool ends_ranks = state->stage == STAGE_RUNNING && kind != FAILURE_TOLERATED;
    if (state->stage == STAGE_BEFORE_LAUNCH)
        ending_state_complete(state, now);
    else if (ends_ranks && kind == FAILURE_OF_RANK)
        enter(state, STAGE_GRACE, now + FAILURE_GRACE_MS);
    else if (ends_ranks)
        step = signal_ranks(state, SIGTERM, now + FAILURE_TERM_MS);
    if (ends_ranks || !state->has_failed)
        step.notice = NOTICE_FAILURE;
    record_failure(state, status);
    return step;
}

struct ending_step ending_state_interrupt(struct ending_state *state, int signal,
                                          int64_t kill_after, int64_t now)
{
    bool is_first = state->interrupt == 0;
    if (is_first)
        state->interrupt = signal;
    if (state->stage == STAGE_OVER && is_first)
        return (struct ending_step){.notice = NOTICE_SLOW_READER};
    if (state->stage == STAGE_BEFORE_LAUNCH || state->stage == STAGE_OVER) {
        record_failure(state, EXIT_SIGNAL + signal);
        enter(state, STAGE_ABANDONED, 0);
        return (struct ending_step){.notice = NOTICE_OUTPUT_DROPPED};
    }
    if (state->stage >= STAGE_KILLED)
        return (struct ending_step){0};
    return signal_ranks(state, signal, now + kill_after);
}

struct ending_step ending_state_kill(struct ending_state *state, int64_t now)
{
    if (state->stage >= STAGE_KILLED)
        return (struct ending_step){0};
    enter(state, STAGE_KILLED, now + REPORT_MS);
    return (struct ending_step){.signal = SIGKILL};
}

struct ending_step ending_state_tick(struct ending_state *state, int64_t now)
{
    if (state->deadline == 0 || now < state->deadline)
        return (struct ending_step){0};
    state->deadline = 0;
    switch (state->stage) {
    case STAGE_GRACE:
        return signal_ranks(state, SIGTERM, now + FAILURE_TERM_MS);
    case STAGE_SIGNALLED:
        return ending_state_kill(state, now);
    case STAGE_KILLED:
        record_failure(state, EXIT_SIGNAL + SIGKILL);
        ending_state_complete(state, now);
        return (struct ending_step){.notice = NOTICE_SILENT_HOSTS};
    default:
        return (struct ending_step){.notice = NOTICE_SLOW_READER};
    }
}
