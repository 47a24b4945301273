/* The signals that pinrun gets on behalf of its job. */
#pragma once

#include "launcher/head/ending.h"

struct signals {
    struct ending *ending;
    int64_t kill_after;
    struct event *events[16];
    int last;
    int64_t last_time;
    bool had_interrupt;
};

void signals_init(struct signals *signals, struct event_base *base, struct ending *ending,
                  int64_t kill_after);
void signals_clear(struct signals *signals);

/* Dies of SIGINT if Ctrl-C ended the job: only then does a shell leave the loop that it is in. */
void signals_pass_on_interrupt(const struct signals *signals, int status);
