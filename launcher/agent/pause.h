/* From the claim to the launch: a job whose head is stopped lets other jobs pass.
 *
 * Ctrl-Z is passed on by the head. Any other stop shows in that it no longer echoes signal 0. Cores
 * that were granted meanwhile are given back, so a launch may have to wait for them again. */
#pragma once

#include "launcher/agent/ranks.h"

struct pause {
    struct ranks *ranks;
    bool head_echoes; /* one from before an upgrade does not */
    struct event *timer;
    bool awaits_echo;
    bool owes_grant;        /* it is reported when the head has shown that it runs */
    struct frame *deferred; /* a FRAME_LAUNCH that found no cores, and the frames after it */
    size_t ndeferred;
};

/* From here on, the grants of ranks->cores are reported through it. */
void pause_init(struct pause *pause, struct ranks *ranks, bool head_echoes);

/* Sees each frame before the launch. Returns whether it has taken the frame. */
bool pause_receive(struct pause *pause, const struct frame *frame);
