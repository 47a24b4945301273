/* Sampling the ranks' threads for pind, and binding those that came after a move. */
#pragma once

#include "launcher/agent/claim/moves.h"
#include "launcher/agent/watch/births.h"
#include "launcher/agent/watch/use.h"

struct use_watch {
    const struct moves *moves;
    event_handler *changed; /* there is something to report */
    void *context;

    struct watched_rank {
        struct clock_sample sample;
        struct use use;
        size_t start_width;
        bool follows_use;
        bool will_bind; /* by its variables */
    } * ranks;
    struct births births;
    struct event *timer;
    int64_t interval;
    bool is_contended;
    int64_t complaint_ms, complained; /* of being contended: the pause, and the last time */
};

/* Set the fields above the gap, and zero the rest. The ranks must have their claim. */
void use_watch_start(struct use_watch *watch);

/* To be called after a move. */
void use_watch_hurry(struct use_watch *watch);

/* The fields for a request for news. */
json_object *use_watch_report(struct use_watch *watch);
