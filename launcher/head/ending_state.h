/* How a job ends, as a state machine: its exit status, and the steps from asking its ranks to
 * killing them. It is given the time, and says what is to be done; ending.h does that. */
#pragma once

#include "launcher/wire/frame.h"

/* A job only ever moves down this list. */
enum stage {
    STAGE_BEFORE_LAUNCH,
    STAGE_RUNNING,
    STAGE_GRACE,     /* one rank has failed, and the others may be about to say why */
    STAGE_SIGNALLED, /* they have been told to end */
    STAGE_KILLED,
    STAGE_OVER,      /* only the output is left to write */
    STAGE_ABANDONED, /* not even that */
};

/* Starts zeroed. */
struct ending_state {
    enum stage stage;
    bool has_failed;
    int status;       /* of the first failure */
    int interrupt;    /* the first signal that was to end the job, or 0; a time limit is SIGTERM */
    int64_t deadline; /* when ending_state_tick() is due, or 0 for never */
};

struct ending_step {
    int signal; /* for every rank, or 0 */
    enum {
        NOTICE_NONE,
        NOTICE_FAILURE,      /* this failure gave the status, or ends the ranks */
        NOTICE_SILENT_HOSTS, /* they have not answered SIGKILL */
        NOTICE_SLOW_READER,
        NOTICE_OUTPUT_DROPPED,
    } notice;
};

/* Each takes one event. `now` is in milliseconds, and above 0. */
void ending_state_launch(struct ending_state *state);
struct ending_step ending_state_fail(struct ending_state *state, enum failure kind, int status,
                                     int64_t now);
struct ending_step ending_state_interrupt(struct ending_state *state, int signal,
                                          int64_t kill_after, int64_t now);
struct ending_step ending_state_kill(struct ending_state *state, int64_t now);
void ending_state_complete(struct ending_state *state, int64_t now); /* no rank is left */
struct ending_step ending_state_tick(struct ending_state *state, int64_t now);
