/* What a launch does while pind does not serve it. */
#pragma once

#include "launcher/job/job.h"
#include "launcher/util/loop.h"
#include "libpin/client/ask.h"

enum delay_verdict {
    DELAY_IS_SHORT,  /* ask again, and say nothing yet */
    DELAY_WAIT,      /* ask again, and tell the user */
    DELAY_FAIL,      /* the job was not to wait */
    DELAY_UNCLAIMED, /* run unpinned */
};

/* Whether the job may not start without a claim. */
bool delay_needs_claim(const struct job *job, const struct pin_ask *ask);

/* For an `ask` that has been delayed. */
enum delay_verdict delay_judge(const struct job *job, const struct pin_ask *ask);

/* Calls `handler` once, when a waiter or a delayed request is to ask again. */
struct event *delay_ask_again(struct event_base *base, const struct pin_ask *ask,
                              event_handler *handler, void *context);
